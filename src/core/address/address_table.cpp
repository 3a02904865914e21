#include "core/address/address_table.hpp"

#include "os/error.hpp"

namespace weft::core {

using link::Address;

size_t AddressTable::shared_bytes(size_t capacity) {
  return sizeof(Header) + capacity * (sizeof(fi_addr_t) + sizeof(Address));
}

AddressTable::AddressTable(int context_bits, link::Room shared) : context_bits_(context_bits) {
  if (shared.size() > sizeof(Header)) {
    const size_t capacity = (shared.size() - sizeof(Header)) / (sizeof(fi_addr_t) + sizeof(Address));
    shared_map_ = {reinterpret_cast<fi_addr_t*>(shared.data()), capacity};
    header_ = reinterpret_cast<Header*>(shared_map_.data() + capacity);
    shared_entries_ = reinterpret_cast<Address*>(header_ + 1);
  }
}

Address* AddressTable::entry(fi_addr_t address) const {
  const fi_addr_t index = index_of(address);
  if (index >=
      (shared_entries_ != nullptr ? std::min<size_t>(header_->size, shared_map_.size()) : own_entries_.size())) {
    return nullptr;
  }
  Address* const found = shared_entries_ != nullptr ? &shared_entries_[index] : &own_entries_[index];
  return found->is_well_formed() ? found : nullptr;
}

fi_addr_t AddressTable::insert(const Address& address) {
  const std::lock_guard lock(mutex_);
  if (shared_entries_ != nullptr) {
    return insert_shared(address);
  }
  if (vacancies_.empty()) {
    own_entries_.push_back(address);
    return header_->size++;
  }
  const fi_addr_t index = *vacancies_.begin();
  if (index < indexed_) {
    by_identity_.emplace(address.identity(), index);
  }
  vacancies_.erase(vacancies_.begin());
  own_entries_[index] = address;
  return index;
}

fi_addr_t AddressTable::insert_shared(const Address& address) {
  // Each process that shares the table may insert the same peers.
  if (const fi_addr_t known = find_locked(address.identity()); known != FI_ADDR_NOTAVAIL) {
    return known;
  }
  const fi_addr_t index = vacancies_.empty() ? header_->size.load() : *vacancies_.begin();
  if (index >= shared_map_.size()) {
    throw os::Error(FI_ENOSPC, "the named address vector is full at ", shared_map_.size(), "; raise fi_av_attr.count");
  }
  if (!vacancies_.empty()) {
    by_identity_.emplace(address.identity(), index);
  }
  shared_entries_[index] = address;
  shared_map_[index] = index;
  // Last, since readers take no lock.
  if (vacancies_.erase(index) != 0) {
    change_version();
  } else {
    ++header_->size;
  }
  return index;
}

bool AddressTable::remove(fi_addr_t address) {
  const std::lock_guard lock(mutex_);
  Address* const found = entry(address);
  if (found == nullptr) {
    return false;
  }
  const fi_addr_t index = index_of(address);
  vacancies_.insert(index);
  const auto [first, last] = by_identity_.equal_range(found->identity());
  if (const auto own = std::find_if(first, last, [&](const auto& pair) { return pair.second == index; }); own != last) {
    by_identity_.erase(own);
  }
  *found = {};
  change_version();
  return true;
}

// The index has kept up with this change, so it is still good if it was before.
void AddressTable::change_version() { indexed_version_ += header_->version++ == indexed_version_ ? 1 : 0; }

std::optional<Address> AddressTable::at(fi_addr_t address) const {
  const std::lock_guard lock(mutex_);
  const Address* const found = entry(address);
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

fi_addr_t AddressTable::find(link::Identity identity) {
  const std::lock_guard lock(mutex_);
  return find_locked(identity);
}

fi_addr_t AddressTable::find_locked(link::Identity identity) {
  if (!shared_map_.empty() && indexed_version_ != version()) {
    indexed_version_ = version();
    by_identity_.clear();
    vacancies_.clear();
    indexed_ = 0;
  }
  for (; indexed_ < header_->size && (shared_map_.empty() || indexed_ < shared_map_.size()); ++indexed_) {
    if (const Address* const found = entry(indexed_)) {
      by_identity_.emplace(found->identity(), indexed_);
    } else {
      vacancies_.insert(indexed_);
    }
  }
  fi_addr_t lowest = FI_ADDR_NOTAVAIL;
  for (auto [match, last] = by_identity_.equal_range(identity); match != last; ++match) {
    lowest = entry(match->second) != nullptr ? std::min(lowest, match->second) : lowest;
  }
  return lowest;
}

}  // namespace weft::core
