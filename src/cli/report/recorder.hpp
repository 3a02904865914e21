#pragma once

#include <functional>
#include <thread>

#include "cli/report/collector.hpp"
#include "cli/report/courier.hpp"
#include "cli/report/rank_counts.hpp"
#include "os/polling.hpp"
#include "os/socket.hpp"
#include "pmi/job.hpp"

namespace weft::cli::report {

/// For a bridge that is about to have the launcher kill the job: under --report, first lets rank 0 hear how a rank on
/// this node has ended.
void announce_ending(int rank, int status, int signal);

/// One rank's part in `weft exec --report`: takes the counts of the program's provider, and passes them on to rank 0.
class Recorder {
 public:
  /// Collective. Throws if any rank cannot take part, or the file cannot be written.
  Recorder(pmi::Job& job, const std::string& path, const std::vector<std::string>& command);

  /// The value of runtime::report_listener_variable for the program.
  const std::string& listener_name() const { return listener_name_; }
  /// Works on a thread from now on.
  void start();
  /// The program has ended so. Rank 0 goes on collecting until the others have, or `is_interrupted`.
  void finish(int status, int signal, const std::function<bool()>& is_interrupted);

 private:
  void take_counts();
  void pass_on();
  void collect();
  void finish_collecting(bool has_failed, const std::function<bool()>& is_interrupted);
  os::Duration send_interval() const;

  struct Ending {
    int status;
    int signal;
  };

  size_t size_;
  std::optional<Ending> ending_;
  std::optional<Courier> courier_;
  std::optional<Collector> collector_;
  std::optional<RankCounter> counter_;
  std::string listener_name_;
  os::Socket listener_;
  os::Event stop_;
  os::Time began_ = os::Clock::now();
  std::thread thread_;
};

}  // namespace weft::cli::report
