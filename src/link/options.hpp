#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "os/clock.hpp"
#include "os/interfaces.hpp"

namespace weft::link {

using namespace std::chrono_literals;
using os::Duration;
using os::Time;

/// How an endpoint reaches its peers. The sizes have no setting: only tests make them smaller.
struct Options {
  /// For how long a peer's host may be silent. It also sets the pace of probes.
  Duration timeout = 30s;
  /// Waits as long as the kernel's own TCP would instead, and still probes at the pace of `timeout`.
  bool waits_like_kernel = false;
  /// Tells the user on standard error of a long silence, and of a lost peer.
  bool warns = false;
  bool shared_memory = true;
  bool cross_memory = true;
  /// A TCP connection goes unencrypted only if both ends have this false.
  bool encrypts = true;
  /// The most connections that carry data to one peer at once.
  size_t streams_max = 16;
  static constexpr size_t streams_limit = 64;
  /// Unless this is empty, dials leave only by the interfaces that have these addresses.
  std::vector<os::Ip> sources;
  /// A connection within the subnet of one of these stays on that interface, and takes no other route if it goes down.
  std::vector<os::Interface> pinned_interfaces;

  uint32_t ring_slots = 256;  ///< A power of two, from 64 to 256.
  uint32_t pool_blocks = 32;
  size_t single_copy_read_bytes = size_t{16} << 10;  ///< A smaller one always goes in frames.
  /// The same. All later operations wait for the answer to such a write, so it is more than the pool would take at
  /// once.
  size_t single_copy_write_bytes = size_t{256} << 10;
  size_t tcp_unsent_bytes = size_t{256} << 10;
  size_t tcp_copied_bytes = size_t{8} << 20;
  size_t striped_bytes_min = size_t{32} << 10;  ///< Fewer bytes at a time stay on the main connection.
  uint16_t padding_bytes = 9000;                ///< See Hello.
  size_t record_bytes = SIZE_MAX;
  /// That is at most 2^31 blocks, where RFC 7253 allows 2^48. Both ends need the same number.
  uint64_t records_per_key = uint64_t{1} << 20;
  Duration lane_period = 40ms;  ///< For how long a rate is measured.

  /// The silence after which a peer counts as dead. Linux gives up after 15 retransmissions, or after 6 of a SYN.
  Duration silence_max(bool was_reached) const { return !waits_like_kernel ? timeout : was_reached ? 15min : 2min; }
  /// How long a TCP connection is quiet before its kernel asks the other one for a sign of life.
  std::chrono::seconds keepalive() const {
    return std::clamp<std::chrono::seconds>(std::chrono::duration_cast<std::chrono::seconds>(timeout / 15), 1s, 60s);
  }
  /// How much silence makes a connection doubtful, so that a fresh one is tried.
  Duration doubt() const { return std::max<Duration>(timeout / 4, 400ms); }
};

}  // namespace weft::link
