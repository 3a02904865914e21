#pragma once

#include <array>
#include <atomic>
#include <cassert>
#include <cstdint>

#include "link/link.hpp"
#include "os/cpu.hpp"

/// A ring of frames with one writer and one reader, in different processes.
///
/// A frame takes one or more cache lines and starts with a commit word, which is stored last. The reader polls that
/// word, so a small frame costs one line to send and nothing else. The word holds the frame's position, which tells it
/// from last lap's.
namespace weft::link::shm {

struct RingMemory {
  static constexpr uint32_t slots_max = 256;
  static constexpr uint32_t frame_slots_max = 36;

  struct alignas(os::cache_line_bytes) Slot {
    std::atomic<uint64_t> word;
    std::array<std::byte, os::cache_line_bytes - sizeof(uint64_t)> bytes;
  };

  /// Slots that the reader has finished with. The writer looks only when the ring seems full.
  alignas(2 * os::cache_line_bytes) std::atomic<uint64_t> consumed;
  /// A frame never wraps: one that starts near the end runs on into the spare slots.
  alignas(2 * os::cache_line_bytes) std::array<Slot, slots_max + frame_slots_max> slots;

  std::byte* frame_at(uint64_t index) { return reinterpret_cast<std::byte*>(&slots) + index * sizeof(Slot) + 8; }
};

/// What a commit word says.
class Stamp {
 public:
  static constexpr uint16_t present = 1;
  static constexpr uint16_t pooled = 2;  ///< The slot holds only the frame's offset in the writer's pool.
  static constexpr size_t inline_bytes_max = RingMemory::frame_slots_max * sizeof(RingMemory::Slot) - 8;

  Stamp() = default;
  explicit Stamp(uint64_t word) : word_(word) {}
  Stamp(uint64_t position, size_t bytes, uint16_t flags) : word_(position << 32 | bytes << 16 | flags | present) {}

  uint64_t word() const { return word_; }
  bool is_at(uint64_t position) const { return word_ >> 32 == static_cast<uint32_t>(position) && has(present); }
  size_t bytes() const { return static_cast<uint32_t>(word_) >> 16; }
  bool has(uint16_t flag) const { return (word_ & flag) != 0; }
  Stake stake() const { return static_cast<Stake>(word_ >> 2 & 3); }
  static constexpr uint16_t flags_for(Stake stake) { return static_cast<uint16_t>(static_cast<unsigned>(stake) << 2); }

  static constexpr uint32_t slots_for(size_t bytes) {
    return static_cast<uint32_t>((bytes + 8 + sizeof(RingMemory::Slot) - 1) / sizeof(RingMemory::Slot));
  }
  /// Whether the frame lies in the stamp's own cache line.
  bool is_line() const { return !has(pooled) && bytes() <= sizeof RingMemory::Slot::bytes; }
  uint32_t slots() const { return has(pooled) ? 1 : slots_for(bytes()); }

 private:
  uint64_t word_ = 0;
};

/// The completed sends among the frames from `position` on.
inline Unconfirmed count_sends(const RingMemory& memory, uint64_t mask, uint64_t position) {
  Unconfirmed sends;
  for (const uint64_t end = position + mask; position < end;) {
    const Stamp stamp(memory.slots[position & mask].word.load(std::memory_order_acquire));
    if (!stamp.is_at(position)) {
      break;
    }
    sends.add(stamp.stake());
    position += stamp.slots();
  }
  return sends;
}

class RingWriter {
 public:
  RingWriter(RingMemory& memory, uint32_t slots) : memory_(memory), mask_(slots - 1), limit_(slots) {}

  /// Where a frame of this many slots goes, or null if the ring is too full.
  std::byte* reserve(uint32_t slots) {
    // One slot stays free, so that commit() may clear the word after its frame.
    if (position_ + slots >= limit_) [[unlikely]] {
      limit_ = consumed() + mask_ + 1;
      if (position_ + slots >= limit_) {
        return nullptr;
      }
    }
    return memory_.frame_at(position_ & mask_);
  }

  void commit(size_t bytes, uint16_t flags) {
    const Stamp stamp(position_, bytes, flags);
    const uint32_t slots = (flags & Stamp::pooled) != 0 ? 1 : Stamp::slots_for(bytes);
    for (uint32_t slot = 1; slot < slots; ++slot) {
      holds_payload_[(position_ & mask_) + slot] = true;
    }
    publish(stamp, *next_slot(), position_ + slots);
  }
  /// Both for one slot, which `fill` writes. Returns that, or null if only a look at the reader might show room.
  template <typename Fill>
  const RingMemory::Slot* try_write_line(size_t bytes, uint16_t flags, Fill fill) {
    const uint64_t position = position_;
    if (position + 1 >= limit_) [[unlikely]] {
      return nullptr;
    }
    RingMemory::Slot& slot = *next_slot();
    fill(Room(slot.bytes));
    publish({position, bytes, flags}, slot, position + 1);
    return &slot;
  }

  RingMemory::Slot* next_slot() const { return &memory_.slots[position_ & mask_]; }
  /// Prefetches a few lines for writing, so that a burst does not wait for each in turn. More than three at a time are
  /// slower between distant cores.
  static void claim_after(const RingMemory::Slot* next) {
    os::prefetch_for_write(next + 1);
    os::prefetch_for_write(next + 2);
    os::prefetch_for_write(next + 3);
  }

  uint64_t position() const { return position_; }
  /// Never past position(), whatever the reader claims. Pairs with RingReader::publish().
  uint64_t consumed() const { return std::min(memory_.consumed.load(std::memory_order_acquire), position_); }

  /// The completed sends that the reader has not finished with.
  Unconfirmed unconsumed() const {
    return count_sends(memory_, mask_, std::max(consumed(), position_ - std::min(position_, mask_)));
  }

 private:
  void publish(Stamp stamp, RingMemory::Slot& first, uint64_t end) {
    assert(end == position_ + stamp.slots() && end < limit_);
    position_ = end;
    // Old payload where the reader looks next could pass for a commit word.
    if (const uint64_t next = end & mask_; holds_payload_[next]) [[unlikely]] {
      holds_payload_[next] = false;
      memory_.slots[next].word.store(0, std::memory_order_relaxed);
    }
    first.word.store(stamp.word(), std::memory_order_release);  // Pairs with peek().
  }

  RingMemory& memory_;
  uint64_t mask_;
  uint64_t position_ = 0;
  uint64_t limit_;
  std::array<bool, RingMemory::slots_max + RingMemory::frame_slots_max> holds_payload_{};
};

class RingReader {
 public:
  RingReader(RingMemory& memory, uint32_t slots) : memory_(memory), mask_(slots - 1) {}

  /// Whether the next frame is there. Its stamp comes from the peer, unchecked.
  bool peek(Stamp& stamp) const {
    stamp = Stamp(slot_->word.load(std::memory_order_acquire));
    return stamp.is_at(position_);
  }
  /// In a burst: where the next frame starts is known only once this one has been loaded, so the processor cannot tell.
  void read_ahead() const { __builtin_prefetch(slot_ + 4); }
  const std::byte* frame() const { return reinterpret_cast<const std::byte*>(slot_) + sizeof slot_->word; }
  void advance(uint32_t slots) {
    position_ += slots;
    slot_ = &memory_.slots[position_ & mask_];
  }
  Unconfirmed unread() const { return count_sends(memory_, mask_, position_); }
  /// Hands the slots so far back to the writer.
  void publish() { memory_.consumed.store(position_, std::memory_order_release); }

 private:
  RingMemory& memory_;
  uint64_t mask_;
  uint64_t position_ = 0;
  const RingMemory::Slot* slot_ = memory_.slots.data();  ///< The one at position_.
};

}  // namespace weft::link::shm
