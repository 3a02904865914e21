#include "link/kernel/binding.hpp"

#include <sodium.h>

#include <map>
#include <set>
#include <tuple>

#include "link/kernel/kernel_network.hpp"
#include "link/kernel/rails.hpp"
#include "os/error.hpp"
#include "os/log.hpp"
#include "os/process.hpp"

namespace weft::link::kernel {
namespace {

auto rank_of(const os::Interface& one) {
  return std::tuple(one.ip.is_loopback(), one.ip.is_link_local(), !one.running, one.is_guest_bridge() || one.is_tunnel,
                    -int64_t{one.megabits_per_second}, -one.mtu_bytes, one.ip.v6, std::string_view(one.name), one.ip);
}

// Sockets at one port of each place; a port of 0 has the kernel choose. None if it is taken at any of them.
std::vector<os::Socket> listen_at(const std::vector<os::SocketAddress>& places, uint16_t port, bool are_known) {
  std::vector<os::Socket> sockets;
  for (os::SocketAddress place : places) {
    place.port = sockets.empty() ? port : sockets.front().local_address().port;
    if (!sockets.emplace_back(os::Socket::listen_tcp(place, are_known))) {
      return {};
    }
  }
  return sockets;
}

std::vector<os::Socket> listen_in_range(const std::vector<os::SocketAddress>& places, PortRange range, bool are_known) {
  const os::SocketAddress& place = places.front();
  const bool is_named = place.port != 0 || range.first == 0;
  if (is_named) {
    range = {place.port, place.port};
  }
  // Ranks that start together should not all walk the range from the same end.
  const uint32_t count = uint32_t{range.last} - range.first + 1;
  const uint32_t start = randombytes_uniform(count);
  // The kernel's choice for the first place may be taken at another.
  const uint32_t tries = range.first == 0 ? 64 : count;
  for (uint32_t step = 0; step < tries; ++step) {
    if (auto sockets = listen_at(places, static_cast<uint16_t>(range.first + (start + step) % count), are_known);
        !sockets.empty()) {
      return sockets;
    }
  }
  if (is_named) {
    throw place.port != 0 ? os::Error(EADDRINUSE, "cannot listen on ", place.text(), ": the port is in use")
                          : os::Error(EADDRINUSE, "no TCP port is free; widen net.ipv4.ip_local_port_range");
  }
  throw os::Error(EADDRINUSE, "all ", count, " ports of FI_WEFT_PORT_RANGE=", range.first, "-", range.last,
                  " are in use; each endpoint needs one, so widen the range");
}

// Of two interfaces on one subnet the kernel answers by the first, unless the socket is bound to the second.
void listen_on_twin_interfaces(std::vector<os::Socket>& sockets, const std::vector<os::Interface>& interfaces) try {
  std::set<std::pair<size_t, uint32_t>> done;
  for (size_t index = 0, count = sockets.size(); index < count; ++index) {
    const os::Ip place = sockets[index].local_address().ip;
    for (const os::Interface& one : interfaces) {
      if ((place.is_any() || place == one.ip) && shares_subnet(one, interfaces) &&
          done.emplace(index, one.index).second) {
        sockets.push_back(sockets[index].listen_beside(one.index));
      }
    }
  }
} catch (const os::Error& error) {
  os::warn(error.what(), ", so of two interfaces on one subnet only the first is used");
}

// The addresses of an endpoint that FI_WEFT_IFACE keeps to some interfaces.
std::vector<os::SocketAddress> places_within(const Binding& binding, const Address& address) {
  const std::vector<os::Interface> interfaces = os::list_interfaces();
  std::vector<os::SocketAddress> places;
  for (const os::Ip& ip : choose_addresses(interfaces, binding.interfaces)) {
    const auto owner =
        std::find_if(interfaces.begin(), interfaces.end(), [&](const auto& one) { return one.ip == ip; });
    places.push_back({ip, address.port, ip.needs_scope() ? owner->index : 0});
  }
  if (const os::Ip best = address.candidates().front();
      best.is_loopback() &&
      std::none_of(places.begin(), places.end(), [&](const auto& one) { return one.ip == best; })) {
    places.push_back({best, address.port});  // They have no address of the family that was asked for.
  }
  return places;
}

}  // namespace

std::vector<os::Ip> choose_addresses(std::vector<os::Interface> interfaces, const std::vector<std::string>& wanted) {
  std::sort(interfaces.begin(), interfaces.end(),
            [](const os::Interface& one, const os::Interface& other) { return rank_of(one) < rank_of(other); });
  std::vector<os::Ip> chosen;
  const auto choose = [&](const auto& is_wanted) {
    // Link-local and loopback addresses serve only where there is nothing better.
    const os::Interface* best = nullptr;
    for (const os::Interface& interface : interfaces) {
      if (!is_wanted(interface)) {
        continue;
      }
      best = best != nullptr ? best : &interface;
      const bool is_peer_of_best =
          interface.ip.is_loopback() == best->ip.is_loopback() &&
          (!interface.ip.is_link_local() || best->ip.is_link_local() || best->is_guest_bridge());
      if (is_peer_of_best && std::count(chosen.begin(), chosen.end(), interface.ip) == 0) {
        chosen.push_back(interface.ip);
      }
    }
    return best != nullptr;
  };
  if (!wanted.empty() && wanted.front().starts_with('^')) {
    if (!choose([&](const os::Interface& interface) { return !interface.is_ruled_out_by(wanted); })) {
      throw os::Error(ENODEV, "rules out every interface that is up");
    }
    return chosen;
  }
  if (wanted.empty() && !choose([](const os::Interface& /*any*/) { return true; })) {
    chosen.push_back(os::Ip::loopback());
  }
  for (const std::string& one : wanted) {
    if (!choose([&](const os::Interface& interface) { return interface.matches(one); })) {
      os::Text choices;
      for (const os::Interface& interface : interfaces) {
        choices << (choices.empty() ? "" : ", ") << interface.name << " (" << interface.ip.text() << ")";
      }
      throw os::Error(ENODEV, "has \"", one, "\", which is no interface, address or subnet here; the choices are ",
                      choices.empty() ? os::Text("none, as no interface is up") : choices);
    }
  }
  return chosen;
}

// Where two cards share a subnet, packets for one may arrive by the other, and a pinned socket would not get them.
void confine(Options& options, const std::vector<std::string>& wanted) {
  const std::vector<os::Interface> interfaces = os::list_interfaces();
  options.sources = choose_addresses(interfaces, wanted);
  options.pinned_interfaces.clear();
  for (const os::Interface& one : interfaces) {
    if (std::count(options.sources.begin(), options.sources.end(), one.ip) != 0 && !shares_subnet(one, interfaces)) {
      options.pinned_interfaces.push_back(one);
    }
  }
}

void fit_candidates(Address& address, const std::vector<os::Ip>& ranked, const std::vector<os::Interface>& interfaces,
                    size_t address_bytes) {
  // The lower an address's turn, the surer its place.
  std::vector<std::pair<int, os::Ip>> turns;
  std::map<std::tuple<std::string, uint32_t, int, bool>, int> count_of_kind;
  for (const os::Ip& ip : ranked) {
    const auto owner =
        std::find_if(interfaces.begin(), interfaces.end(), [&](const auto& one) { return one.ip == ip; });
    int turn = 0;
    if (owner != interfaces.end() && !turns.empty()) {
      const std::string stem = owner->name.substr(0, owner->name.find_first_of("0123456789"));
      turn = ++count_of_kind[{stem, owner->megabits_per_second, owner->mtu_bytes, ip.v6}];
      turn = owner->is_way_out && !ip.v6 ? 0 : turn;
    }
    turns.emplace_back(turn, ip);
  }
  std::stable_sort(turns.begin(), turns.end(),
                   [](const auto& one, const auto& other) { return one.first < other.first; });
  Address trial;
  for (const auto& turn : turns) {
    trial.add_candidate(turn.second, address_bytes);
  }
  const std::vector<os::Ip> fitting = trial.candidates();
  for (const os::Ip& ip : ranked) {
    if (std::count(fitting.begin(), fitting.end(), ip) != 0) {
      address.add_candidate(ip, address_bytes);
    }
  }
  address.left_out_count = static_cast<uint8_t>(std::min<size_t>(ranked.size() - fitting.size(), UINT8_MAX));
}

Address complete(const Binding& binding) {
  Address address = binding.wish;
  if (address.candidate_count == 0) {
    const std::vector<os::Interface> interfaces = os::list_interfaces();
    std::vector<os::Ip> ranked = choose_addresses(interfaces, binding.interfaces);
    std::erase_if(
        ranked, [&](const os::Ip& ip) { return binding.family != AF_UNSPEC && ip.v6 != (binding.family == AF_INET6); });
    // The user's own list is taken in its order.
    const bool is_users_order = !binding.interfaces.empty() && !binding.interfaces.front().starts_with('^');
    fit_candidates(address, ranked, is_users_order ? std::vector<os::Interface>() : interfaces, binding.address_bytes);
  }
  if (address.candidate_count == 0) {
    address.add_candidate(binding.family == AF_INET6 ? *os::Ip::parse("::1") : os::Ip::loopback());
  }
  return address;
}

std::shared_ptr<Port> open_port(const Binding& binding, Port::Role role, const Digest& auth, const Options& options) {
  const std::shared_ptr<Service> own_service = service();
  Address address = complete(binding);
  std::vector<os::SocketAddress> places{{.port = address.port}};
  // A link-local address cannot be bound without its interface, which a weft address does not carry.
  const bool has_own_place = binding.wish.candidate_count == 1 && !address.candidates().front().needs_scope();
  const bool is_bounded = !has_own_place && !binding.interfaces.empty();
  if (has_own_place) {
    places.front().ip = address.candidates().front();
  } else if (is_bounded) {
    places = places_within(binding, address);
  }
  Port::Listeners listeners;
  std::vector<os::Socket> sockets = listen_in_range(places, binding.ports, is_bounded);
  listen_on_twin_interfaces(sockets, os::list_interfaces());
  for (os::Socket& socket : sockets) {
    address.port = socket.local_address().port;
    listeners.tcp.push_back(listen_on(std::move(socket), options));
  }
  Credentials credentials = Credentials::draw(address, auth, std::string(os::process_name().view()));
  credentials.place = os::JobPlace::own();
  // An active endpoint is only ever probed, and probes come over TCP.
  listeners.local = options.shared_memory && role != Port::Role::active ? listen_local(credentials.identity) : nullptr;
  auto port = Port::make(own_service, role, std::move(credentials), std::move(listeners));
  if (options.warns) {
    port->enable_alerts();
  }
  return port;
}

}  // namespace weft::link::kernel
