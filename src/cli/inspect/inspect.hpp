#pragma once

#include <optional>

namespace weft::cli::inspect {

struct Options {
  /// The process to show, with its descendants. Without one, all of this user's.
  std::optional<int> pid;
  double timeout_seconds = 2;
  bool json = false;
  bool job = false;  ///< Looks at every rank of the jobs that have one here, and tells who waits for whom.
};

/// Shows what the weft endpoints of running processes are doing. Returns 1 if there is none, or one did not answer.
int run(const Options& options);

}  // namespace weft::cli::inspect
