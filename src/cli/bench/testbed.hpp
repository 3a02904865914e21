#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/bench/options.hpp"
#include "cli/bench/remote.hpp"
#include "cli/bench/veth.hpp"

namespace weft::cli::bench {

/// The near and the far node, and the means to run a trial on them in fresh processes.
class Testbed {
 public:
  /// The far node is the host that `options` dial, or else a namespace, or else this node behind loopback.
  Testbed(const Options& options, std::vector<int> cpus);

  /// "hosts", "veth" or "loopback".
  std::string_view link() const;
  std::vector<std::string> installed_providers() const;
  /// Throws a Failure, in bounded time, if the trial gives no sample.
  Sample run(const Trial& trial) const;

 private:
  /// Returns the node's IP address.
  std::string enter(Node node) const;
  /// How long a trial may take before it counts as hung.
  double patience_seconds(const Trial& trial) const;
  void play_here(const Trial& trial, uint32_t rank, Channel& channel, Channel* second_thread) const;

  std::vector<int> cpus_;
  double timeout_seconds_;
  Network network_;
  std::optional<RemoteHost> remote_;
  std::optional<VethPair> veth_;
};

}  // namespace weft::cli::bench
