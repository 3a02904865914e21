#pragma once

#include <optional>

#include "link/handshake/handshake.hpp"
#include "link/options.hpp"

namespace weft::core {

/// What unexpected messages may cost their receiver; core/flow keeps to it.
struct Limits {
  size_t budget_bytes = size_t{64} << 20;
  size_t envelopes = 1'000'000;
  size_t injected_bytes = size_t{64} << 20;
  /// A peer with fewer unexpected messages than this is never paused. It did not cause the flood, and its next message
  /// may be the one that the receiver is waiting for.
  size_t envelopes_of_innocent = 256;
  /// The hard limit: what envelopes and injects may take together, however far their caps have risen.
  size_t held_bytes_max = size_t{4} << 30;

  /// The bytes that one envelope counts for against held_bytes_max.
  static constexpr size_t envelope_bytes = 192;
};

/// How a context behaves. It is fixed when its endpoint is opened.
struct Config {
  link::Options link;
  Limits limits;
  link::Digest auth{};
  std::optional<os::Duration> linger;
  size_t queue_size = 1024;  ///< Operations that may wait for one peer.
  size_t eager_bytes_max = SIZE_MAX;
  bool keep_reads_in_order = true;  ///< No write, atomic or other read may overtake a read.
  bool keep_sends_behind_reads = true;
  bool directed_receives = false;
  bool directs_only_tagged = false;
  bool sources = false;
  bool source_errors = false;
  bool is_target = true;
  bool has_pml_tags = false;  ///< Its tags are those of weft's pml, which `weft inspect --job` has to know.
  bool is_only_target =
      false;  ///< No other context serves the domain's regions, so atomics need no locked instructions.
};

/// The largest eager message in shared memory, where a rendezvous copies the payload only once.
inline constexpr size_t local_eager_bytes = size_t{32} << 10;
inline constexpr size_t tcp_eager_bytes = size_t{1} << 20;

}  // namespace weft::core
