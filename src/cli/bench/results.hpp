#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/bench/plan.hpp"

namespace weft::cli::bench {

struct Results {
  const Plan& plan;
  std::string libfabric_version;
  std::string processor;
  /// See Testbed::link().
  std::string_view link;
  std::vector<Cell> cells;
};

struct Spread {
  double median;
  double min;
  double max;
};

Spread spread_of(std::vector<double> values);

/// "ns", "million/s" or "GB/s".
std::string_view unit_of(Workload workload);
double figure_of(const Trial& trial, Sample sample);

/// The contender in that role with the best median, of those that finished every round.
const Contender* best_in(const Cell& cell, Role role);

struct Comparison {
  const Contender& rival;
  /// How many times better weft was, round by round.
  Spread ratio;
};

/// weft against the best contender in that role, if both have figures.
std::optional<Comparison> compare(const Cell& cell, Role role);

std::string_view name_of(Status status);
/// As "8 B" or "64 KiB".
std::string size_text(uint64_t bytes);

std::string as_table(const Results& results);
std::string as_json(const Results& results);

}  // namespace weft::cli::bench
