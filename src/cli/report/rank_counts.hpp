#pragma once

#include "cli/inspect/snapshot.hpp"
#include "cli/report/job_report.hpp"

namespace weft::cli::report {

/// Adds up what the processes of one rank tell of their endpoints. Each tells its totals, again and again.
class RankCounter {
 public:
  RankCounter(const JobReport& job, size_t rank);

  void note(const inspect::Snapshot& snapshot);
  RankCounts counts() const;

 private:
  void add(const inspect::Endpoint& endpoint, RankCounts& counts) const;

  size_t rank_;
  std::vector<uint32_t> nodes_;  ///< These two are by rank.
  std::vector<size_t> groups_;
  std::map<std::string, inspect::Endpoint> endpoints_;
  std::map<uint64_t, uint64_t> waiting_milliseconds_;  ///< By pid.
};

}  // namespace weft::cli::report
