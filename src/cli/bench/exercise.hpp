#pragma once

#include <memory>
#include <string>

#include "cli/bench/team.hpp"
#include "cli/bench/trial.hpp"

namespace weft::cli::bench {

inline constexpr size_t rate_window = 64;
inline constexpr size_t bandwidth_window = 16;
inline constexpr size_t matching_depth = 10'000;

/// A number of steps (round trips, windows or operations) that all ranks take together. None at all ends the trial.
struct Pass {
  uint64_t steps = 0;
  /// Whether every byte of every message is written and checked. Such a pass gives no figure.
  bool thorough = false;
};

/// Where a rank finds itself.
struct Seat {
  const Trial& trial;
  Team& team;
  /// The IP address of its node, if the trial crosses nodes and the provider is not to choose.
  std::string source;
  /// Whether it has to share a core with other busy ranks.
  bool crowded = false;
};

/// One rank's part in a workload.
class Exercise {
 public:
  virtual ~Exercise() = default;

  /// Returns the pass that the leader proposed, once all ranks are ready for it.
  virtual Pass agree(Pass proposal) = 0;
  virtual Sample lead(Pass pass) = 0;
  virtual void follow(Pass pass) = 0;
  /// Stays until no other rank needs this one.
  virtual void leave() = 0;
};

/// A workload without libfabric, which settles its passes through the coordinator.
class BareExercise : public Exercise {
 public:
  explicit BareExercise(Team& team) : team_(team) {}
  Pass agree(Pass proposal) final { return team_.share_from(0, proposal); }
  void leave() final {}

 protected:
  Team& team_;
};

/// The messages in a window of the trial's workload, or 0 if it has no windows.
inline size_t window_of(const Trial& trial) {
  if (trial.workload == Workload::bandwidth) {
    return bandwidth_window;
  }
  return trial.workload == Workload::rate || trial.workload == Workload::threads ? rate_window : 0;
}

/// Latency counts each way of a round trip, and a one-sided operation is the whole of one.
inline uint64_t operations_in_round_trips(const Trial& trial, uint64_t round_trips) {
  return trial.workload == Workload::latency ? 2 * round_trips : round_trips;
}

std::unique_ptr<Exercise> make_ping_pong(const Seat& seat);
std::unique_ptr<Exercise> make_stream(const Seat& seat);
std::unique_ptr<Exercise> make_matching(const Seat& seat);
std::unique_ptr<Exercise> make_one_sided(const Seat& seat);
std::unique_ptr<Exercise> make_shared_lines(const Seat& seat);
std::unique_ptr<Exercise> make_cross_memory_copy(const Seat& seat);
std::unique_ptr<Exercise> make_bare_socket(const Seat& seat);

/// The part of a rank that holds quiet or idle endpoints: each greets ranks 0 and 1, and then does nothing.
void stand_by(const Seat& seat);

}  // namespace weft::cli::bench
