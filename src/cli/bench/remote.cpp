#include "cli/bench/remote.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <list>
#include <system_error>
#include <thread>

#include "cli/bench/access.hpp"
#include "cli/bench/rank.hpp"
#include "cli/bench/team.hpp"
#include "cli/child.hpp"
#include "cli/libfabric.hpp"
#include "cli/message.hpp"
#include "cli/system_call.hpp"
#include "link/address.hpp"

namespace weft::cli::bench {
namespace {

constexpr uint16_t default_port = 18520;

struct Order {
  Trial trial;
  uint32_t rank = 0;

  bool within_limits() const {
    const auto& conditions = trial.conditions;
    return trial.workload < Workload::threads && trial.path <= Path::network && trial.provider.back() == '\0' &&
           (trial.mechanism == Mechanism::provider || trial.mechanism == Mechanism::socket) && trial.size > 0 &&
           trial.size <= max_size && conditions.senders > 0 && conditions.senders <= max_senders &&
           conditions.quiet_peers <= max_bystanders && conditions.idle_peers <= max_bystanders && rank > 0 &&
           rank < trial.ranks();
  }
};

/// Orders cross as plain structures and providers speak their own protocols, so both sides need the same versions.
std::string greeting() {
  return fmt::format("weft {} (wire version {}) with libfabric {}", WEFT_VERSION, link::wire_version,
                     version_text(libfabric().version()));
}

/// Lets the listener be started a moment after the dialling side.
os::Socket dial_patiently(const HostPort& address) {
  for (const auto start = Clock::now();; std::this_thread::sleep_for(std::chrono::milliseconds(50))) {
    try {
      return address.dial();
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::connection_refused || seconds_since(start) > 3) {
        throw std::runtime_error(fmt::format("{}; is `weft bench --listen` running there?", error.what()));
      }
    }
  }
}

struct Session {
  Channel channel;
  std::string peer;
  std::string source;
  std::string key;
};

Session await_session(const os::Socket& listener, const std::string& key) {
  while (true) {
    auto socket = await_caller(listener);
    try {
      auto peer = HostPort::of(socket.remote_address()).host;
      auto source = HostPort::of(socket.local_address()).host;
      Session session{Channel(std::move(socket)), std::move(peer), std::move(source), key};
      const auto message = session.channel.receive();
      const bool greets = message && message->kind == Channel::Kind::greeting;
      if (greets) {
        session.channel.send(Channel::Kind::greeting, greeting());
      }
      if (!greets || message->body != greeting()) {
        say(fmt::format("turned {} away: it is not {}", session.peer, greeting()));
      } else if (!demand_proof(session.channel, key)) {
        say(fmt::format("turned {} away: it does not have this FI_WEFT_KEY", session.peer));
      } else {
        return session;
      }
    } catch (const std::system_error& error) {
      say(error.what());
    }
  }
}

/// A rank that runs here for the other host.
struct Guest {
  Guest(Channel connection, const Order& order, const std::string& source, std::span<const int> cpus)
      : channel(std::move(connection)), process([&] {
          channel.wait_without_limit();
          report(channel, [&] { return play(order.trial, order.rank, channel, source, cpus); });
        }) {}

  Channel channel;
  Child process;
};

void admit(std::list<Guest>& guests, os::Socket socket, const Session& session, std::span<const int> cpus) {
  try {
    if (HostPort::of(socket.remote_address()).host != session.peer) {
      return;
    }
    Channel channel(std::move(socket));
    const auto message = demand_proof(channel, session.key) ? channel.receive() : std::nullopt;
    if (message && message->kind == Channel::Kind::order) {
      const auto order = unpack<Order>(message->body);
      if (order.within_limits()) {
        guests.emplace_back(std::move(channel), order, session.source, cpus);
      }
    }
  } catch (const std::runtime_error& error) {
    say(error.what());
  }
}

}  // namespace

void serve(const std::string& address, std::span<const int> cpus) {
  const auto listener = HostPort::parse(address, default_port).listen();
  std::string key = key_from_environment();
  const bool has_key = !key.empty();
  key = has_key ? key : adopt_token();
  say(fmt::format("waiting for `weft bench --connect` on {}, with {}", HostPort::of(listener.local_address()).text(),
                  has_key ? "the same FI_WEFT_KEY as here" : "FI_WEFT_KEY=" + key));
  const auto session = await_session(listener, key);
  say(fmt::format("measuring with {}", session.peer));

  std::list<Guest> guests;
  while (true) {
    std::vector<pollfd> watched{{session.channel.fd(), POLLIN, 0}, {listener.get(), POLLIN, 0}};
    for (const auto& guest : guests) {
      watched.push_back({guest.channel.fd(), POLLRDHUP, 0});
      watched.push_back({guest.process.lifeline(), POLLIN, 0});
    }
    checked(::poll(watched.data(), watched.size(), -1), "poll");
    if (watched[0].revents != 0) {
      return;
    }
    auto events = watched.begin() + 2;
    for (auto guest = guests.begin(); guest != guests.end(); events += 2) {
      if (events[1].revents != 0) {
        // After a result or a failure of the rank's own, the coordinator does not read this.
        send_failure(guest->channel, {Status::crashed, guest->process.explain_exit()});
      }
      guest = events[0].revents != 0 || events[1].revents != 0 ? guests.erase(guest) : std::next(guest);
    }
    if (watched[1].revents != 0) {
      admit(guests, await_caller(listener), session, cpus);
    }
  }
}

RemoteHost::RemoteHost(const std::string& address)
    : RemoteHost(dial_patiently(HostPort::parse(address, default_port))) {}

RemoteHost::RemoteHost(os::Socket session)
    : listener_(HostPort::of(session.remote_address())),
      source_(HostPort::of(session.local_address()).host),
      key_(key_from_environment()),
      session_(std::move(session)) {
  session_.send(Channel::Kind::greeting, greeting());
  const auto reply = session_.receive();
  if (!reply || reply->kind != Channel::Kind::greeting) {
    throw std::runtime_error(fmt::format("{} is not a `weft bench --listen` that is free", listener_.text()));
  }
  if (reply->body != greeting()) {
    throw std::runtime_error(fmt::format("{} runs {}, and this host {}", listener_.text(), reply->body, greeting()));
  }
  if (!give_proof(session_, key_)) {
    throw std::runtime_error(
        fmt::format("{} asks for {}; set FI_WEFT_KEY to the listener's, or to the one that it has printed",
                    listener_.text(), key_.empty() ? "a key" : "another key"));
  }
}

Channel RemoteHost::start(const Trial& trial, uint32_t rank) const {
  Channel channel(listener_.dial());
  if (!give_proof(channel, key_)) {
    throw std::runtime_error(fmt::format("{} no longer takes work", listener_.text()));
  }
  channel.send(Channel::Kind::order, pack(Order{trial, rank}));
  return channel;
}

}  // namespace weft::cli::bench
