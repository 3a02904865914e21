#pragma once

#include <span>
#include <string>

#include "cli/bench/host_port.hpp"
#include "cli/bench/trial.hpp"
#include "cli/channel.hpp"

namespace weft::cli::bench {

/// The listening side: plays the far ranks for the first host that dials and proves the key, until that host is done.
void serve(const std::string& address, std::span<const int> cpus);

/// The dialling side's hold on a listener, which ends when this does.
class RemoteHost {
 public:
  explicit RemoteHost(const std::string& address);

  /// Has the listener start a rank, which ends when the channel closes.
  Channel start(const Trial& trial, uint32_t rank) const;
  /// This host's IP address on the way to the listener.
  const std::string& source() const { return source_; }

 private:
  explicit RemoteHost(os::Socket session);

  HostPort listener_;
  std::string source_;
  std::string key_;
  Channel session_;
};

}  // namespace weft::cli::bench
