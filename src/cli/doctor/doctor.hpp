#pragma once

#include <string>
#include <vector>

namespace weft::cli::doctor {

struct Options {
  /// The program to examine, if any, and its arguments, which only go into the launch line.
  std::vector<std::string> command;
  /// How long a peer may take to answer. Every other wait is a multiple of it.
  double timeout_seconds = 5;
  bool json = false;
};

/// Examines this rank, and with the launcher's other ranks the job. Rank 0 prints, and returns 1 if there is a fault.
int run(const Options& options);

}  // namespace weft::cli::doctor
