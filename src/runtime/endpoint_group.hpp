#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/context.hpp"
#include "core/diagnostics/rank_tally.hpp"
#include "core/diagnostics/traffic_report.hpp"
#include "runtime/settings.hpp"

namespace weft::runtime {

class Registry;

/// One address and the contexts behind it: what an endpoint is on the network. The process keeps a Registry of the
/// running groups, to show them to `weft inspect` and to close them at exit.
class EndpointGroup : public std::enable_shared_from_this<EndpointGroup> {
 public:
  EndpointGroup(core::Domain& domain, const core::Config& config, size_t context_count, fi_ep_type type,
                const Settings& settings);
  ~EndpointGroup();

  /// Starts the contexts, each of which must have a worker, and begins to answer at `port`. Later calls do nothing.
  void start();
  bool is_started() const { return registry_ != nullptr; }
  /// Waits until the peers have what they are owed. Returns why completed sends were lost, if any were.
  link::Failure close();

  // The steps of close(), for closing several groups at once.
  void begin_closing(link::Farewell farewell);
  void await_peers();
  link::Failure finish_closing();
  /// Checks once whether any context still waits for its peers. await_peers() calls this in a loop.
  bool linger();

  /// Under the service's mutex.
  void inspect(std::string& out) const;
  /// The same, for `weft exec --report`.
  void tally(std::string& out) const;
  const std::vector<std::shared_ptr<core::Context>>& contexts() const { return contexts_; }

  std::shared_ptr<link::Port> port;

 private:
  core::Domain& domain_;
  fi_ep_type type_;
  std::vector<core::TrafficReport> reports_;  ///< One for each context, if FI_WEFT_REPORT asks for them.
  std::vector<core::RankTally> tallies_;      ///< The same, under `weft exec --report`.
  std::vector<std::shared_ptr<core::Context>> contexts_;
  std::string offered_links_;  ///< Lines for the tally, so that it shows a link that was never used.
  std::mutex mutex_;
  bool is_closed_ = false;
  std::shared_ptr<Registry> registry_;
};

/// For the library's destructor: closes what the application has left open.
void close_endpoints_at_exit();

}  // namespace weft::runtime
