#pragma once

#include <deque>

#include "cli/bench/endpoint.hpp"
#include "cli/bench/exercise.hpp"
#include "cli/bench/payload.hpp"

namespace weft::cli::bench {

inline constexpr uint64_t data_tag = 1;
/// The matching workload uses the tags from here on.
inline constexpr uint64_t first_free_tag = 16;

/// Slots that an endpoint may send from and receive into.
struct Buffers {
  const Slots& slots;
  void* descriptor;
};

/// A workload on one endpoint. Passes are settled by messages through the provider itself, so that every wait
/// drives its progress and the timed loops need not watch anything else.
class FabricExercise : public Exercise {
 public:
  Pass agree(Pass proposal) final;
  void leave() final;

 protected:
  /// Opens the endpoint, for `depth` outstanding operations, and meets the other ranks.
  FabricExercise(const Seat& seat, size_t depth);

  Buffers allocate(size_t size, size_t count);

  /// A small message from the leader to each follower, or from a follower to the leader.
  void signal() {
    for (const auto peer : peers_) {
      endpoint_.inject(peer, control_.slots[0], sizeof(uint64_t), signal_tag);
    }
  }

  /// Also waits for every operation that is outstanding.
  void await_signal() {
    endpoint_.receive(control_.slots[1], sizeof(uint64_t), control_.descriptor, signal_tag);
    endpoint_.drain();
  }

  void transmit(const Buffers& buffers, size_t slot, uint64_t tag, bool injected) {
    if (injected) {
      endpoint_.inject(peer(), buffers.slots[slot], payload_.size(), tag);
    } else {
      endpoint_.send(peer(), buffers.slots[slot], payload_.size(), buffers.descriptor, tag);
    }
  }

  fi_addr_t peer() const { return peers_.front(); }
  size_t peer_count() const { return peers_.size(); }
  /// Team::share, with progress while it waits.
  std::vector<std::string> share(std::string_view bytes);

  const Seat seat_;
  const Payload payload_;
  /// Counts the messages of all passes, so that none passes for one of an earlier pass.
  uint64_t number_ = 0;

 private:
  static constexpr uint64_t signal_tag = 2;
  static constexpr uint64_t pass_tag = 3;

  void greet_bystanders(const std::vector<std::string>& names);

  /// Outlives the endpoint, which may still have operations on it after a failure.
  std::deque<Slots> memory_;

 protected:
  Endpoint endpoint_;

 private:
  Buffers control_;
  std::vector<fi_addr_t> peers_;
};

}  // namespace weft::cli::bench
