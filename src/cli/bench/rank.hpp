#pragma once

#include <span>
#include <string>

#include "cli/bench/trial.hpp"
#include "cli/channel.hpp"

namespace weft::cli::bench {

/// Whether the trial's two active ranks are threads of one process.
inline bool runs_as_threads(const Trial& trial) {
  return trial.workload == Workload::threads || trial.mechanism == Mechanism::shared_lines;
}

/// Plays one rank of a trial on the calling thread. The leader returns its Sample, packed.
/// The leader gets the first of `cpus`, one follower the second, and several share all but the first.
std::string play(const Trial& trial, uint32_t rank, Channel& channel, const std::string& source,
                 std::span<const int> cpus);

}  // namespace weft::cli::bench
