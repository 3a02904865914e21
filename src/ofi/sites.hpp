#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/worker.hpp"
#include "ofi/api.hpp"
#include "ofi/settings.hpp"

namespace weft::ofi {

class Registry;

/// One address, and the workers behind it: what an endpoint is on the network. The process knows its running sites, to
/// show them to `weft inspect` and to close them at exit.
class Site : public std::enable_shared_from_this<Site> {
 public:
  Site(core::Domain& domain, const core::Worker::Config& config, size_t worker_count, fi_ep_type type,
       const Settings& settings);
  ~Site();

  /// Has the workers answer at `port`. Only the first call counts.
  void start();
  bool is_started() const { return registry_ != nullptr; }
  /// Both wait until what the peers are owed is with them, and return why completed sends were lost, if any were.
  link::Failure close();
  link::Failure shut_down();

  // The steps of close(), for closing several sites at once.
  void begin_closing(link::Farewell farewell);
  bool linger();
  link::Failure finish_closing();

  /// Under the service's mutex.
  void inspect(std::string& out) const;

  core::Worker& worker(size_t index) const { return *workers_[index]; }
  size_t worker_count() const { return workers_.size(); }

  std::shared_ptr<link::Port> port;

 private:
  core::Domain& domain_;
  fi_ep_type type_;
  bool report_;
  std::vector<std::unique_ptr<core::Worker>> workers_;
  std::mutex mutex_;
  bool closed_ = false;
  std::shared_ptr<Registry> registry_;
};

/// For libfabric's destructor: closes what the application has left open.
void close_sites_at_exit();

}  // namespace weft::ofi
