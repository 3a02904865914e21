#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/bench/network.hpp"
#include "cli/bench/options.hpp"
#include "cli/bench/trial.hpp"

namespace weft::cli::bench {

/// Why a contender is in a cell. The baseline is weft without the conditions whose cost is being measured.
enum class Role : uint8_t { weft, other, baseline, limit };

struct Contender {
  std::string name;
  Role role;
  Trial trial;
  /// One for each round, in the workload's unit. A contender that has failed is not run again.
  std::vector<double> figures;
  Status status = Status::ok;
  std::string cause;
};

/// One workload at one size on one path: a row of the table.
struct Cell {
  Workload workload;
  Path path;
  uint64_t size;
  std::vector<Contender> contenders;
};

/// The options, checked and with their defaults filled in.
class Plan {
 public:
  /// Throws, naming the cause, for options that make no sense.
  explicit Plan(const Options& options);

  std::vector<Cell> cells(const std::vector<std::string>& installed_providers) const;

  Network network;
  int rounds;
  double duration_seconds;
  Conditions conditions;
  std::vector<int> cpus;

 private:
  std::vector<uint64_t> sizes_for(Workload workload) const;
  std::vector<std::string> providers_for(Path path, const std::vector<std::string>& installed) const;
  Cell cell(Workload workload, Path path, uint64_t size, const std::vector<std::string>& providers) const;

  std::vector<Workload> workloads_;
  std::vector<Path> paths_;
  std::vector<uint64_t> sizes_;
  std::vector<std::string> providers_;
  bool quick_;
  bool with_limits_;
};

std::string_view name_of(Workload workload);
std::string_view name_of(Path path);

}  // namespace weft::cli::bench
