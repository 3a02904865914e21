#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "core/completion/counter.hpp"
#include "core/protocol/wire.hpp"
#include "link/handshake/handshake.hpp"

namespace weft::core {

/// Memory that peers may name. Nothing is pinned.
struct Region {
  uint64_t key = 0;
  uint64_t serial = 0;         ///< Tells it from a later region with the same key.
  uint64_t first_address = 0;  ///< How peers name its first byte.
  link::Buffers buffers;
  uint64_t access = 0;
  std::optional<link::Digest> auth;  ///< What the endpoint that serves it must have.
  bool sparse = false;               ///< It spans so much of the address space that a page may not be there.
  std::atomic<Counter*> write_counter = nullptr;
  std::atomic<Counter*> read_counter = nullptr;
  bool was_used = false;  ///< Belongs to the table's mutex.
};

/// A domain's regions.
class RegionTable {
 public:
  /// Draws a key if `own_key` is false. Throws if the key is taken.
  void add(const std::shared_ptr<Region>& region, bool own_key);
  /// True if a worker may still know the region.
  bool remove(const Region& region);
  std::shared_ptr<Region> find(uint64_t key);
  bool is_empty() {
    const std::lock_guard lock(mutex_);
    return regions_.empty();
  }

 private:
  std::mutex mutex_;
  std::unordered_map<uint64_t, std::shared_ptr<Region>> regions_;
  uint64_t last_serial_ = 0;
};

/// The regions that one worker has served, so that it needs no lock but its own to serve them again.
class RegionCache {
 public:
  /// Something that has lent bytes of regions to a link.
  class Lender : public link::Hook<Lender> {
   public:
    virtual void take_back_loans() = 0;

   protected:
    ~Lender() = default;
  };

  explicit RegionCache(RegionTable& table) : table_(table) {}

  RegionTable& table() { return table_; }
  Region* find(uint64_t key) { return last_ != nullptr && last_->key == key ? last_ : search(key, true); }
  /// Finds only what find() has found before, and so never allocates.
  Region* known(uint64_t key) { return last_ != nullptr && last_->key == key ? last_ : search(key, false); }
  void note_loan(Lender& lender) { link::enlist<Lender>(lenders_, lender); }
  /// Afterwards this worker does not touch the region.
  void forget(const Region& region);
  void clear();

 private:
  Region* search(uint64_t key, bool in_table);

  Region* last_ = nullptr;
  RegionTable& table_;
  link::List<Lender, Lender> lenders_;
  std::unordered_map<uint64_t, std::shared_ptr<Region>> known_;
};

/// The ranges that a peer has named, seen as one run of bytes. A region may be closed between any two pieces, so each
/// piece looks it up again.
class RemoteIov {
 public:
  /// Takes the segments off the front of a frame. False if they are not there.
  bool parse(link::Bytes& frame, size_t count);
  /// After parse(). False if the stride does not suit the segments.
  bool spread(wire::Stride stride);
  /// Checks every segment, before any byte is touched.
  wire::AccessError check(RegionCache& regions, uint64_t access, const link::Digest& auth);

  size_t size() const { return size_; }
  /// The contiguous bytes from `offset` on; empty if their region has been closed.
  link::Room at(RegionCache& regions, size_t offset) const;
  /// Fills `to` from `offset` on. False if a region has been closed.
  bool gather(RegionCache& regions, size_t offset, link::Room to) const;
  /// Whether any of the regions may have a counter for the operation.
  bool is_counted(RegionCache& regions, bool modified) const;
  /// Counts the operation once on each counter that it concerns.
  void count(RegionCache& regions, bool modified, Counter* endpoint_counter) const;

 private:
  void count_each(RegionCache& regions, bool modified, Counter* endpoint_counter) const;

  size_t count_ = 0;
  size_t size_ = 0;
  wire::Stride stride_{};  ///< With one, the segment's size is that of the whole range, gaps and all.
  std::array<wire::Segment, wire::segments_max> segments_;
  std::array<uint64_t, wire::segments_max> serials_;
};

}  // namespace weft::core
