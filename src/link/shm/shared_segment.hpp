#pragma once

#include <atomic>
#include <bit>
#include <optional>
#include <vector>

#include "link/poll_scheduler.hpp"
#include "link/shm/pair.hpp"
#include "os/shared_memory.hpp"

namespace weft::link::shm {

/// The memory that a worker shares with all of its neighbours: its doorbells, and its pool for frames too large for a
/// ring. Pages that are never used cost nothing.
struct SegmentMemory {
  static constexpr uint32_t bell_count = 64 * 64;
  static constexpr uint32_t block_bytes = 64 << 10;
  static constexpr uint32_t blocks_max = 32;

  alignas(os::cache_line_bytes) std::atomic<uint64_t> rung_words;  ///< Bit n: look at bells[n].
  std::atomic<uint32_t> asleep;                                    ///< Nobody polls: write to the socket as well.
  alignas(os::cache_line_bytes) std::array<std::atomic<uint64_t>, 64> bells;
  alignas(4096) std::array<std::byte, size_t{block_bytes} * blocks_max> pool;

  /// Rings a bell. True if the owner also has to be woken.
  bool ring(uint32_t bell) {
    bells[bell % bell_count / 64].fetch_or(uint64_t{1} << (bell % 64));
    rung_words.fetch_or(uint64_t{1} << (bell % bell_count / 64));
    return asleep.load() != 0 && asleep.exchange(0) != 0;  // Sequentially consistent, against set_asleep().
  }
};

/// One ring's place in its worker's pool: frames are packed into a block, which comes free once the reader is past the
/// last of them.
struct Lease {
  static constexpr uint32_t no_block = UINT32_MAX;

  const RingWriter* ring;
  uint32_t block = no_block;
  uint32_t used_bytes = 0;
  uint32_t skew = 0;  ///< Of the frame that is being written.
  uint32_t blocks_held = 0;
};

/// A peer whose session is over, but which may still be reading frames in the pool.
struct LateReader {
  os::Mapping pair;  ///< Keeps the next two alive.
  const Side* side;
  const RingMemory* ring;
  uint64_t last_position;
  pid_t pid;
  uint32_t block_bits = 0;

  bool is_done() const;
};

/// The owner's side of its SegmentMemory.
class SharedSegment final : public Doorbells {
 public:
  /// The worker's one segment, which is made on first use. Throws if it cannot be.
  static SharedSegment& of(PollScheduler& scheduler);

  explicit SharedSegment(uint32_t block_count);

  int descriptor() const { return descriptor_.get(); }

  uint32_t assign_bell(Link& link);
  void release_bell(uint32_t bell) { bell_owners_[bell] = nullptr; }
  const std::atomic<uint64_t>& rung() const override { return memory_.rung_words; }
  void answer(PollScheduler& scheduler) override;
  void set_asleep(bool asleep) override;

  /// Room for a frame of this size, `skew` bytes into a cache line; or null if the lease has had its share or the pool
  /// is empty.
  std::byte* reserve(Lease& lease, size_t bytes, size_t skew);
  /// Keeps that room until the ring's next frame is consumed. Returns its offset.
  uint32_t commit(Lease& lease, size_t bytes);
  /// Ends a lease. Blocks that a late reader may still look at come free once it is done.
  void release(Lease& lease, std::optional<LateReader> reader);

 private:
  struct Block {
    Lease* lease = nullptr;
    uint64_t busy_until = 0;  ///< A ring position.
  };

  bool take_block(Lease& lease);
  void reclaim_blocks();

  os::Descriptor descriptor_;
  os::Mapping mapping_;
  SegmentMemory& memory_;
  std::vector<Link*> bell_owners_;
  std::vector<Block> blocks_;
  std::vector<LateReader> late_readers_;  ///< Each has a block at least.
};

}  // namespace weft::link::shm
