#pragma once

// How the ranks of a trial and their coordinator talk. Nothing is sent while timing.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/bench/trial.hpp"
#include "cli/channel.hpp"

namespace weft::cli::bench {

/// Tells the coordinator why the trial has no sample.
void send_failure(Channel& channel, const Failure& failure);

/// Runs `job` and sends the coordinator what it returns, or why it failed.
void report(Channel& channel, const std::function<std::string()>& job);

/// One rank's view of the ranks of a trial.
class Team {
 public:
  Team(Channel& channel, uint32_t rank, uint32_t size) : channel_(channel), rank_(rank), size_(size) {}

  uint32_t rank() const { return rank_; }
  bool leads() const { return rank_ == 0; }

  /// Gives every rank the bytes of all. Sleeps until they have come, or else keeps calling `meanwhile`.
  std::vector<std::string> share(std::string_view bytes, const std::function<void()>& meanwhile = {});

  /// The value that `rank` gave.
  template <typename Value>
  Value share_from(uint32_t rank, const Value& own) {
    return unpack<Value>(share(pack(own)).at(rank));
  }

 private:
  Channel& channel_;
  uint32_t rank_;
  uint32_t size_;
};

/// The coordinator's side: relays what the ranks share until all have gone, and returns the leader's result.
/// Throws the first Failure that a rank reports. `explain_exit` gives the one for a rank that left without a word.
std::string coordinate(std::span<Channel> ranks, double timeout_seconds,
                       const std::function<Failure(size_t rank)>& explain_exit);

}  // namespace weft::cli::bench
