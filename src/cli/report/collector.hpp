#pragma once

#include <optional>

#include "cli/report/job_report.hpp"
#include "os/clock.hpp"

namespace weft::cli::report {

/// Rank 0's part: keeps the latest counts of each rank, and the file up to date with them. A launcher may kill a job
/// without notice, so there may be no last chance to write.
class Collector {
 public:
  /// Writes the file for the first time, or throws.
  Collector(JobReport blank, std::string path);

  void note(RankCounts counts);
  /// Writes if there is news, but not so often that it would slow the rank beside it.
  void write_if_due();
  /// Tells the user of the first failure.
  void write();

  /// Whether any rank has yet to end, and has been heard of within `patience`.
  bool awaits_any(os::Duration patience) const;

 private:
  JobReport blank_;
  std::string path_;
  std::vector<std::optional<RankCounts>> ranks_;
  std::vector<os::Time> last_heard_;
  os::Time next_write_{};
  bool has_news_ = false;
  bool has_complained_ = false;
};

}  // namespace weft::cli::report
