#include "link/shm/commons.hpp"

#include <algorithm>

namespace weft::link::shm {
namespace {

// Enough to keep two cores copying; and a few stopped peers still leave the others something.
constexpr uint32_t blocks_a_lease = 4;

}  // namespace

Commons::Commons(uint32_t block_count)
    : descriptor_(os::create_memory("weft-commons", sizeof(CommonsMemory))),
      mapping_(descriptor_, sizeof(CommonsMemory)),
      memory_(*reinterpret_cast<CommonsMemory*>(mapping_.data())),
      blocks_(std::min(block_count, CommonsMemory::blocks_max)) {}

uint32_t Commons::assign_bell(Link& link) {
  auto owner = std::find(bell_owners_.begin(), bell_owners_.end(), nullptr);
  if (owner == bell_owners_.end()) {
    owner = bell_owners_.insert(owner, nullptr);
  }
  *owner = &link;
  return static_cast<uint32_t>(owner - bell_owners_.begin());
}

void Commons::set_asleep(bool asleep) {
  if (asleep || memory_.asleep.load(std::memory_order_relaxed) != 0) {
    memory_.asleep.store(asleep ? 1 : 0);
  }
}

std::byte* Commons::reserve(Lease& lease, size_t bytes, size_t skew) {
  lease.skew = static_cast<uint32_t>(skew);
  if ((lease.block == Lease::no_block || lease.used_bytes + skew + bytes > CommonsMemory::block_bytes) &&
      !take_block(lease)) {
    return nullptr;
  }
  return &memory_.pool[size_t{lease.block} * CommonsMemory::block_bytes + lease.used_bytes + skew];
}

uint32_t Commons::commit(Lease& lease, size_t bytes) {
  const uint32_t offset = lease.block * CommonsMemory::block_bytes + lease.used_bytes + lease.skew;
  lease.used_bytes +=
      static_cast<uint32_t>((lease.skew + bytes + os::cache_line_bytes - 1) & ~(os::cache_line_bytes - 1));
  blocks_[lease.block].busy_until = lease.ring->position() + 1;
  return offset;
}

// The lowest free block is taken, so that light traffic keeps to the same few pages.
bool Commons::take_block(Lease& lease) {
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

void Commons::release(Lease& lease, bool reader_gone) {
  for (Block& block : blocks_) {
    if (block.lease == &lease) {
      block = {nullptr, reader_gone || lease.ring->consumed() >= block.busy_until ? 0 : UINT64_MAX};
    }
  }
}

}  // namespace weft::link::shm
