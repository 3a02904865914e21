#pragma once

#include <rdma/fabric.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>

#include "link/address.hpp"

namespace weft::core {

/// An address vector. An fi_addr_t is an index, in order of insertion, with a receive context in its top bits.
class AddressTable {
 public:
  /// With `shared` memory of shared_bytes(), the table lives there, and other processes see the same one. That memory
  /// starts with the array of fi_addr_t that fi_av_attr::map_addr stands for.
  explicit AddressTable(int context_bits, link::Room shared = {});
  static size_t shared_bytes(size_t capacity);

  /// Throws if a shared table is full. Processes that share a table must take turns at these two.
  fi_addr_t insert(const link::Address& address);
  bool remove(fi_addr_t address);
  std::optional<link::Address> at(fi_addr_t address) const;
  /// One more than the highest index that has been used.
  size_t size() const { return header_->size.load(); }
  /// The address with this link::Address::identity(), or FI_ADDR_NOTAVAIL.
  fi_addr_t find(link::Identity identity);

  uint64_t context_of(fi_addr_t address) const { return address >> 1 >> (63 - context_bits_); }
  uint64_t index_of(fi_addr_t address) const { return address & (UINT64_MAX >> context_bits_); }
  /// Changes with each removal, after which an index may mean another peer.
  uint64_t version() const { return header_->version.load(std::memory_order_relaxed); }
  const std::atomic<uint64_t>& version_word() const { return header_->version; }

 private:
  struct Header {
    std::atomic<uint64_t> size;
    std::atomic<uint64_t> version;
  };

  link::Address* entry(fi_addr_t address) const;
  fi_addr_t insert_shared(const link::Address& address);
  void change_version();
  fi_addr_t find_locked(link::Identity identity);

  Header own_header_{};
  Header* header_ = &own_header_;
  int context_bits_;
  mutable std::mutex mutex_;
  mutable std::deque<link::Address> own_entries_;
  std::set<fi_addr_t> vacancies_;
  std::span<fi_addr_t> shared_map_;
  link::Address* shared_entries_ = nullptr;
  // Built only once somebody asks.
  std::unordered_multimap<link::Identity, fi_addr_t> by_identity_;
  size_t indexed_ = 0;
  uint64_t indexed_version_ = 0;  ///< Of a shared table, which others may change.
};

}  // namespace weft::core
