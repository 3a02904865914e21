#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cli/child.hpp"
#include "cli/doctor/patience.hpp"
#include "cli/doctor/report.hpp"

namespace weft::cli::doctor {

/// A child process that loads libfabric and weft as the program would, so that a driver which aborts or hangs is a
/// finding and not the end of the doctor. It answers other ranks' calls until this object goes.
class Probe {
 public:
  /// Starts to load the libfabric of that name. The process must have no other thread yet.
  Probe(const Survey& survey, const std::string& libfabric, Seconds timeout)
      : Probe(survey, libfabric, timeout, Channel::pair()) {}

  /// Replaces the survey by one that also has what the loading showed. Gives the endpoint to call, if one opened.
  Card open(Survey& survey);
  /// Each exchange's `to` is the peer's place in `peers`. If the probe is lost there are none, but a finding.
  std::vector<Exchange> call(const std::vector<Card>& peers, std::vector<Finding>& findings);
  /// Ends the process early, which frees its port.
  void end() { const Child ended(std::move(child_)); }

 private:
  Probe(const Survey& survey, const std::string& libfabric, Seconds timeout, std::pair<Channel, Channel> ends);
  /// The child's next message. If none comes, adds a finding that says what it was `doing`.
  std::optional<std::string> receive(int timeouts, std::string_view doing, std::vector<Finding>& findings);

  Seconds timeout_;
  os::Descriptor log_;  ///< Takes all that the child prints.
  Channel channel_;
  Child child_;
};

}  // namespace weft::cli::doctor
