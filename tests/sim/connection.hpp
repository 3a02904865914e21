#pragma once

#include <array>
#include <string>
#include <vector>

#include "link/network.hpp"
#include "sim/random.hpp"

namespace weft::sim {

using link::Duration;
using link::Time;

/// Both ends of a stream, as two Linux kernels would keep them.
struct Connection {
  struct End {
    os::SocketAddress place;
    std::string unsent;  ///< Written, and not yet taken by the other kernel.
    std::string unread;
    std::vector<os::Descriptor> passed;
    int error = 0;         ///< The next call gets it, and no later one.
    bool closed = false;   ///< By its process.
    bool aborted = false;  ///< Its kernel has forgotten the connection, and answers anything with a reset.
    bool owes_reset = false;
    bool finished = false;  ///< The other end's close has arrived.
    uint64_t changes = 0;   ///< For edge-triggered pollers.
    Time last_heard;
    Duration window_probe_interval{};
    uint64_t acknowledged_bytes = 0;
    Duration busy{};
    Duration held_by_peer{};
    Time next_arrival;  ///< Nothing that it sends gets there sooner.
  };

  /// These mean what a socket's calls do, for end 0 (the dialler's) or 1.
  os::Io read(size_t side, std::span<const iovec> parts, size_t bytes_max);
  os::Io write(size_t side, std::span<const iovec> parts, size_t bytes_max);
  void close(size_t side, bool with_reset);
  uint32_t readiness(size_t side) const;
  os::Health health(size_t side, Time now) const;

  /// Has one kernel forget the connection. Without `tell`, the other finds out only when it sends something.
  void abort(size_t side, int error, bool tell);
  /// Carries up to `bytes_max` from one end to the other, or whatever else that end has to say. True if it had.
  bool carry(size_t side, size_t bytes_max, Time now);

  /// Counts the time for which each end has had bytes to send.
  void pass(Duration time);

  bool is_local = false;
  bool is_established = false;
  bool is_cut = false;  ///< By a blackout.
  size_t window_bytes = 0;
  Duration keepalive{};
  std::array<End, 2> ends;
};

}  // namespace weft::sim
