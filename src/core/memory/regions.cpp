#include "core/memory/regions.hpp"

#include <rdma/fabric.h>

#include "os/error.hpp"
#include "os/memory_access.hpp"

namespace weft::core {

using wire::AccessError;

namespace {

[[gnu::noinline]] bool is_mapped(const Region& region, size_t offset, size_t size, bool for_writing) {
  const link::Buffers pages = region.buffers.slice(offset, size);
  return std::all_of(pages.parts().begin(), pages.parts().end(), [&](const iovec& part) {
    return os::is_accessible(static_cast<std::byte*>(part.iov_base), part.iov_len, for_writing);
  });
}

}  // namespace

void RegionTable::add(const std::shared_ptr<Region>& region, bool own_key) {
  const std::lock_guard lock(mutex_);
  region->serial = ++last_serial_;
  region->key = own_key ? region->key : region->serial;
  const auto is_remote = [](const Region& one) { return (one.access & (FI_REMOTE_READ | FI_REMOTE_WRITE)) != 0; };
  const auto [entry, is_new] = regions_.emplace(region->key, region);
  // fi_mr(3): the key of a region that no peer may touch is ignored. It is listed only to tell a peer just that.
  if (!is_new && is_remote(*region)) {
    if (is_remote(*entry->second)) {
      throw os::Error(FI_ENOKEY, "the requested key belongs to another region of this domain");
    }
    entry->second = region;
  }
}

bool RegionTable::remove(const Region& region) {
  const std::lock_guard lock(mutex_);
  if (const auto found = regions_.find(region.key); found != regions_.end() && found->second.get() == &region) {
    regions_.erase(found);
  }
  return region.was_used;
}

std::shared_ptr<Region> RegionTable::find(uint64_t key) {
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(key);
  if (found == regions_.end()) {
    return nullptr;
  }
  found->second->was_used = true;
  return found->second;
}

[[gnu::noinline]] Region* RegionCache::search(uint64_t key, bool in_table) {
  auto found = known_.find(key);
  if (found == known_.end()) {
    auto region = in_table ? table_.find(key) : nullptr;
    if (!region) {
      return nullptr;
    }
    if ((region->access & (FI_REMOTE_READ | FI_REMOTE_WRITE)) == 0) {
      static Region forbidden;  // Not kept, since another region may take its key at any time.
      return &forbidden;
    }
    found = known_.emplace(key, std::move(region)).first;
  }
  return last_ = found->second.get();
}

void RegionCache::forget(const Region& region) {
  while (Lender* const lender = link::take_first(lenders_)) {
    lender->take_back_loans();
  }
  last_ = nullptr;
  if (const auto found = known_.find(region.key); found != known_.end() && found->second.get() == &region) {
    known_.erase(found);
  }
}

void RegionCache::clear() {
  last_ = nullptr;
  known_.clear();
}

bool RemoteIov::parse(link::Bytes& frame, size_t count) {
  count_ = size_ = 0;
  stride_ = {};
  for (; count_ < count; ++count_) {
    if (count_ == segments_.size() || !wire::take(frame, segments_[count_]) ||
        __builtin_add_overflow(size_, segments_[count_].size, &size_)) {
      return false;
    }
  }
  return true;
}

bool RemoteIov::spread(wire::Stride stride) {
  if (count_ != 1 || size_ == 0 || size_ > wire::strided_bytes_max || stride.block_bytes == 0 ||
      size_ % stride.block_bytes != 0 || stride.step_bytes < stride.block_bytes) {
    return false;
  }
  stride_ = stride;
  segments_[0].size = (size_ / stride.block_bytes - 1) * stride.step_bytes + stride.block_bytes;
  return true;
}

AccessError RemoteIov::check(RegionCache& regions, uint64_t access, const link::Digest& auth) {
  for (size_t index = 0; index < count_; ++index) {
    const wire::Segment& segment = segments_[index];
    const Region* const region = regions.find(segment.key);
    if (region == nullptr) {
      return AccessError::no_such_key;
    }
    if (region->auth && *region->auth != auth) {
      return AccessError::wrong_auth_key;
    }
    if ((region->access & access) != access) {
      return AccessError::no_access;
    }
    const uint64_t offset = segment.address - region->first_address;
    if (segment.address < region->first_address || offset > region->buffers.size() ||
        segment.size > region->buffers.size() - offset) {
      return AccessError::out_of_bounds;
    }
    if (region->sparse && !is_mapped(*region, offset, segment.size, (access & FI_REMOTE_WRITE) != 0)) {
      return AccessError::unmapped;
    }
    serials_[index] = region->serial;
  }
  return AccessError::none;
}

link::Room RemoteIov::at(RegionCache& regions, size_t offset) const {
  size_t run_bytes_max = SIZE_MAX;
  if (stride_.block_bytes != 0) [[unlikely]] {
    const auto place = static_cast<uint32_t>(offset);
    run_bytes_max = stride_.block_bytes - place % stride_.block_bytes;
    offset = size_t{place / stride_.block_bytes} * stride_.step_bytes + place % stride_.block_bytes;
  }
  for (size_t index = 0; index < count_; offset -= segments_[index++].size) {
    if (const wire::Segment& segment = segments_[index]; offset < segment.size) {
      const Region* const region = regions.known(segment.key);
      if (region == nullptr || region->serial != serials_[index]) {
        break;
      }
      const link::Room run = region->buffers.at(segment.address - region->first_address + offset);
      return run.first(std::min<size_t>({run.size(), segment.size - offset, run_bytes_max}));
    }
  }
  return {};
}

bool RemoteIov::gather(RegionCache& regions, size_t offset, link::Room to) const {
  while (!to.empty()) {
    const link::Room run = at(regions, offset);
    if (run.empty()) {
      return false;
    }
    const size_t size = std::min(run.size(), to.size());
    link::copy_bytes(to.data(), run.data(), size);
    offset += size;
    to = to.subspan(size);
  }
  return true;
}

bool RemoteIov::is_counted(RegionCache& regions, bool modified) const {
  if (count_ != 1) [[unlikely]] {
    return true;
  }
  const Region* const region = regions.known(segments_[0].key);
  return region != nullptr && (modified ? region->write_counter : region->read_counter).load() != nullptr;
}

void RemoteIov::count(RegionCache& regions, bool modified, Counter* endpoint_counter) const {
  if (endpoint_counter != nullptr || is_counted(regions, modified)) [[unlikely]] {
    count_each(regions, modified, endpoint_counter);
  }
}

[[gnu::noinline]] void RemoteIov::count_each(RegionCache& regions, bool modified, Counter* endpoint_counter) const {
  std::array<Counter*, wire::segments_max + 1> counters{endpoint_counter};
  for (size_t index = 0; index < count_; ++index) {
    if (const Region* const region = regions.known(segments_[index].key)) {
      counters[index + 1] = (modified ? region->write_counter : region->read_counter).load(std::memory_order_acquire);
    }
  }
  for (auto* counter = counters.begin(); counter != counters.begin() + count_ + 1; ++counter) {
    if (*counter != nullptr && std::find(counters.begin(), counter, *counter) == counter) {
      (*counter)->count(size_, false);
    }
  }
}

}  // namespace weft::core
