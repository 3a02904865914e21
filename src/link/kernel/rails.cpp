#include "link/kernel/rails.hpp"

#include <map>
#include <set>
#include <tuple>

namespace weft::link::kernel {
namespace {

struct Candidate {
  Route route;
  const os::Interface* interface = nullptr;
  bool is_crossed = false;  ///< On a shared subnet, it pairs this node's first interface with the peer's second or so.

  bool is_last_resort() const { return interface->is_tunnel || interface->is_guest_bridge(); }
  auto rank() const { return std::tuple(is_last_resort(), is_crossed, -int64_t{interface->megabits_per_second}); }
};

bool is_on_subnet(const os::Ip& ip, const os::Interface& interface) {
  return interface.running && !ip.is_link_local() && !interface.ip.is_loopback() &&
         ip.is_within(interface.ip, interface.prefix_bits);
}

/// One address of each interface that has `remote` on its subnet, in the order in which peers list their addresses.
std::vector<const os::Interface*> interfaces_beside(const os::Ip& remote,
                                                    const std::vector<os::Interface>& interfaces) {
  std::vector<const os::Interface*> beside;
  for (const os::Interface& one : interfaces) {
    const auto is_same = [&](const os::Interface* other) { return other->index == one.index; };
    if (is_on_subnet(remote, one) && std::none_of(beside.begin(), beside.end(), is_same)) {
      beside.push_back(&one);
    }
  }
  std::sort(beside.begin(), beside.end(), [](const auto* one, const auto* other) { return one->name < other->name; });
  return beside;
}

std::vector<Candidate> list_candidates(std::span<const os::SocketAddress> remotes,
                                       const std::vector<os::Interface>& interfaces, const SourceFinder& find_source) {
  std::vector<Candidate> candidates;
  std::map<os::Ip, size_t> remotes_on_subnet;
  for (const os::SocketAddress& remote : remotes) {
    if (const auto beside = interfaces_beside(remote.ip, interfaces); beside.size() > 1) {
      const size_t turn = remotes_on_subnet[beside.front()->ip]++;
      for (size_t index = 0; index < beside.size(); ++index) {
        candidates.push_back({{remote, beside[index]->ip, beside[index]->index}, beside[index], index != turn});
      }
      continue;
    }
    const std::optional<os::Ip> source = find_source(remote);
    const auto owner =
        std::find_if(interfaces.begin(), interfaces.end(), [&](const auto& one) { return one.ip == source; });
    if (owner != interfaces.end()) {
      candidates.push_back({{remote}, &*owner});
    }
  }
  return candidates;
}

}  // namespace

bool shares_subnet(const os::Interface& interface, const std::vector<os::Interface>& all) {
  return std::any_of(all.begin(), all.end(), [&](const os::Interface& other) {
    return other.index != interface.index && is_on_subnet(interface.ip, other);
  });
}

std::vector<Rail> find_rails(std::span<const os::SocketAddress> remotes, const std::vector<os::Interface>& interfaces,
                             std::span<const os::Ip> allowed, const SourceFinder& find_source) {
  std::vector<Candidate> candidates = list_candidates(remotes, interfaces, find_source);
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return !allowed.empty() && std::none_of(interfaces.begin(), interfaces.end(), [&](const os::Interface& one) {
      return one.index == candidate.interface->index && std::count(allowed.begin(), allowed.end(), one.ip) != 0;
    });
  });
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& one, const Candidate& other) { return one.rank() < other.rank(); });
  std::vector<Rail> rails;
  std::set<uint32_t> striping;
  for (const Candidate& candidate : candidates) {
    const Candidate& best = candidates.front();
    const uint64_t speed = candidate.interface->megabits_per_second;
    // A virtual card often tells no speed. Such a rail gets its chance, and is dropped if it turns out slow.
    const bool is_of_best_class = !candidate.is_last_resort() && !candidate.is_crossed &&
                                  (speed == 0 || 4 * speed > best.interface->megabits_per_second);
    rails.push_back({candidate.route,
                     (&candidate == &best || is_of_best_class) && striping.insert(candidate.interface->index).second});
  }
  return rails;
}

}  // namespace weft::link::kernel
