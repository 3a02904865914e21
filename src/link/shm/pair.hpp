#pragma once

#include <atomic>

#include "link/shm/ring.hpp"

namespace weft::link::shm {

/// What one side of a pair tells the other outside its ring. Either may write anything here, so nothing is trusted.
struct Side {
  /// One bulk transfer from this side.
  struct alignas(32) Transfer {
    std::atomic<uint64_t> state;   ///< The offer's serial and its phase.
    std::atomic<uint64_t> claims;  ///< How many chunks the sender has claimed, and below that the receiver.
    std::atomic<uint32_t> finished_chunks;
    std::atomic<uint32_t> failed;
  };
  static constexpr uint32_t transfer_count = 64;

  // The other side reads this line after every frame, so it must change rarely.
  alignas(2 * os::cache_line_bytes) std::atomic<uint32_t> bell;  ///< While dozing: the bell to ring, plus one.
  std::atomic<uint32_t> wants_room;
  std::atomic<Farewell> farewell;
  std::atomic<uint8_t> attached;  ///< It has mapped this memory, which keeps what is written here alive for it.
  std::atomic<uint32_t> refuses_bulk;
  std::atomic<uint64_t> cookie_address;  ///< Where this side has mapped PairMemory::cookie.

  alignas(2 * os::cache_line_bytes) std::atomic<uint32_t> pushing;  ///< It is writing into the other process.
  std::atomic<uint32_t> gone;  ///< It reads no more, and its buffers are not to be written.

  alignas(2 * os::cache_line_bytes) std::array<Transfer, transfer_count> transfers;
  RingMemory ring;  ///< Written by this side.
};

/// The memory that two contexts on one node share. The one that was dialled makes it, and is side 0.
struct PairMemory {
  uint64_t cookie;  ///< Random: finding it in a process proves that the process is the peer.
  std::array<Side, 2> sides;
};
static_assert(sizeof(PairMemory) == 42368, "a change here needs a new wire version");

}  // namespace weft::link::shm
