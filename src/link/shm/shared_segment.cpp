#include "link/shm/shared_segment.hpp"

#include <algorithm>
#include <cassert>

#include "os/process.hpp"

namespace weft::link::shm {
namespace {

// This many keep two cores copying, and are so few that some stopped peers cannot take the whole pool.
constexpr uint32_t blocks_a_lease = 4;

}  // namespace

bool LateReader::is_done() const {
  return side->gone.load() != 0 || ring->consumed.load() >= last_position || os::has_exited(pid);
}

SharedSegment& SharedSegment::of(PollScheduler& scheduler) {
  if (scheduler.doorbells() == nullptr) {
    scheduler.adopt(std::make_unique<SharedSegment>(scheduler.options().pool_blocks));
  }
  return static_cast<SharedSegment&>(*scheduler.doorbells());
}

SharedSegment::SharedSegment(uint32_t block_count)
    : descriptor_(os::create_memory("weft-segment", sizeof(SegmentMemory))),
      mapping_(descriptor_, sizeof(SegmentMemory)),
      memory_(*reinterpret_cast<SegmentMemory*>(mapping_.data())),
      blocks_(std::min(block_count, SegmentMemory::blocks_max)) {
  late_readers_.reserve(blocks_.size());
}

uint32_t SharedSegment::assign_bell(Link& link) {
  auto owner = std::find(bell_owners_.begin(), bell_owners_.end(), nullptr);
  if (owner == bell_owners_.end()) {
    owner = bell_owners_.insert(owner, nullptr);
  }
  *owner = &link;
  return static_cast<uint32_t>(owner - bell_owners_.begin());
}

void SharedSegment::answer(PollScheduler& scheduler) {
  for (uint64_t words = memory_.rung_words.exchange(0); words != 0; words &= words - 1) {
    const auto word = static_cast<size_t>(std::countr_zero(words));
    for (uint64_t bits = memory_.bells[word].exchange(0); bits != 0; bits &= bits - 1) {
      // With more links than bells, several share one.
      for (size_t bell = word * 64 + static_cast<size_t>(std::countr_zero(bits)); bell < bell_owners_.size();
           bell += SegmentMemory::bell_count) {
        if (bell_owners_[bell] != nullptr) {
          scheduler.activate(*bell_owners_[bell]);
        }
      }
    }
  }
}

void SharedSegment::set_asleep(bool asleep) {
  if (asleep || memory_.asleep.load(std::memory_order_relaxed) != 0) {
    memory_.asleep.store(asleep ? 1 : 0);
  }
}

std::byte* SharedSegment::reserve(Lease& lease, size_t bytes, size_t skew) {
  lease.skew = static_cast<uint32_t>(skew);
  if ((lease.block == Lease::no_block || lease.used_bytes + skew + bytes > SegmentMemory::block_bytes) &&
      !take_block(lease)) {
    return nullptr;
  }
  return &memory_.pool[size_t{lease.block} * SegmentMemory::block_bytes + lease.used_bytes + skew];
}

uint32_t SharedSegment::commit(Lease& lease, size_t bytes) {
  assert(lease.block != Lease::no_block && blocks_[lease.block].lease == &lease);
  const uint32_t offset = lease.block * SegmentMemory::block_bytes + lease.used_bytes + lease.skew;
  lease.used_bytes +=
      static_cast<uint32_t>((lease.skew + bytes + os::cache_line_bytes - 1) & ~(os::cache_line_bytes - 1));
  blocks_[lease.block].busy_until = lease.ring->position() + 1;
  return offset;
}

// The lowest free block is taken, so that light traffic keeps to the same few pages.
bool SharedSegment::take_block(Lease& lease) {
  if (!late_readers_.empty()) [[unlikely]] {
    reclaim_blocks();
  }
  for (uint32_t index = 0; index < blocks_.size(); ++index) {
    Block& block = blocks_[index];
    Lease* const holder = block.lease;
    const bool is_free = holder != nullptr ? holder->ring->consumed() >= block.busy_until : block.busy_until == 0;
    if (!is_free || (holder != &lease && lease.blocks_held >= blocks_a_lease)) {
      continue;
    }
    if (holder != nullptr) {
      --holder->blocks_held;
      holder->block = holder->block == index ? Lease::no_block : holder->block;
    }
    block = {&lease, 0};
    lease.block = index;
    lease.used_bytes = 0;
    ++lease.blocks_held;
    return true;
  }
  return false;
}

void SharedSegment::reclaim_blocks() {
  std::erase_if(late_readers_, [&](const LateReader& reader) {
    const bool is_done = reader.is_done();
    for (uint32_t bits = is_done ? reader.block_bits : 0; bits != 0; bits &= bits - 1) {
      blocks_[static_cast<size_t>(std::countr_zero(bits))] = {};
    }
    return is_done;
  });
}

void SharedSegment::release(Lease& lease, std::optional<LateReader> reader) {
  for (uint32_t index = 0; index < blocks_.size(); ++index) {
    if (Block& block = blocks_[index]; block.lease == &lease) {
      const bool is_in_use = reader && lease.ring->consumed() < block.busy_until;
      block = {nullptr, is_in_use ? UINT64_MAX : 0};
      if (is_in_use) {
        reader->block_bits |= uint32_t{1} << index;
      }
    }
  }
  if (reader && reader->block_bits != 0) {
    late_readers_.push_back(std::move(*reader));
  }
}

}  // namespace weft::link::shm
