#pragma once

#include "fuzz/target.hpp"
#include "sim/process.hpp"

namespace weft::fuzz {

/// A real context in a simulated world, and the credentials of a peer that the fuzz target plays by hand.
struct Victim {
  static constexpr uint16_t peer_port = 2;
  static constexpr fi_addr_t peer = 0;

  explicit Victim(link::Address::Kind kind)
      : process(host, 1, kind,
                {.link = {.timeout = std::chrono::seconds(1), .encrypts = false, .ring_slots = 64, .pool_blocks = 1},
                 .limits = {.budget_bytes = 4000, .envelopes = 8, .envelopes_of_innocent = 2},
                 .directed_receives = true,
                 .sources = true,
                 .source_errors = true}) {
    link::Address address{.kind = kind, .port = peer_port};
    address.add_candidate(host.ip(0));
    credentials = link::Credentials::draw(address, {}, "peer");
    process.addresses().insert(credentials.address);
  }

  /// Lets everything move a few times, and then lets time pass.
  void turn(os::Duration pause = std::chrono::milliseconds(1)) {
    for (int round = 0; round < 2; ++round) {
      world.carry();
      process.serve();
      process.worker().progress();
      world.carry();
    }
    world.now += pause;
  }

  std::unique_ptr<link::Stream> dial(link::Path path) {
    auto stream = path == link::Path::tcp ? host.connect({{host.ip(0), process.address().port}}, {})
                                          : host.connect_local(process.identity());
    world.carry();
    return stream;
  }

  /// Takes a dialler's handshake as far as the challenge. False if the victim refuses.
  bool greet(link::Handshake& handshake, const link::Hello& hello) {
    const bool is_closed = process.address().kind == link::Address::Kind::closed;
    handshake.prepare(hello, is_closed ? std::optional(process.address().secret) : std::nullopt);
    handshake.await_challenge();
    turn();
    return handshake.await_challenge() == 0 && handshake.challenge().preamble.status == link::Status::accepted;
  }

  bool has_link() {
    const auto& sessions = process.context().sessions().sessions();
    return std::any_of(sessions.begin(), sessions.end(), [](const auto& one) { return one.second->link() != nullptr; });
  }

  /// Its neighbours have no pid, so that addresses from the input are never used on this process.
  sim::World world{1};
  sim::Host host{world, 1};
  sim::Process process;
  link::Credentials credentials;
};

}  // namespace weft::fuzz
