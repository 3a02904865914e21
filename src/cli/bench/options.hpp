#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/trial.hpp"

namespace weft::cli::bench {

struct Options {
  // What to measure. An empty list means the usual choice.
  std::vector<std::string> workloads;
  std::vector<std::string> providers;
  std::vector<std::string> paths;
  std::vector<size_t> sizes;
  bool sweep = false;
  bool quick = false;
  bool no_limits = false;
  Conditions conditions;

  std::optional<int> rounds;
  std::optional<double> duration_seconds;
  double timeout_seconds = 10;
  std::vector<int> cpus;

  std::string network;
  std::string listen;
  std::string connect;
  bool json = false;
};

}  // namespace weft::cli::bench
