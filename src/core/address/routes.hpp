#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/address/address_table.hpp"
#include "core/channel/channel.hpp"
#include "link/session/session_table.hpp"

namespace weft::core {

/// Finds a context's peer by its fi_addr_t, and the fi_addr_t of a peer, without the address vector's lock.
class Routes {
 public:
  void bind(std::shared_ptr<AddressTable> table) { table_ = std::move(table); }
  const std::shared_ptr<AddressTable>& table() const { return table_; }

  /// The peer that find() has given for this address, if it still stands.
  Channel* known(fi_addr_t address) const {
    return is_in_first(address) ? first_[address] : known_in_any_context(address);
  }
  /// The same without a call, but null for any context of a peer's other than its first.
  Channel* known_first(fi_addr_t address) const { return is_in_first(address) ? first_[address] : nullptr; }
  /// Null if the vector has no such address. Nothing is dialled yet.
  Channel* find(fi_addr_t address, link::SessionTable& sessions);
  /// Lets the table forget the peers that nothing else needs.
  void clear(link::SessionTable& sessions);
  /// A session or dial has ended. Now and then, lets the table forget the peers that have neither.
  void on_departure(link::SessionTable& sessions);

  fi_addr_t address_of(Channel& peer) const {
    if (!table_) {
      return FI_ADDR_NOTAVAIL;
    }
    return peer.routing.address != FI_ADDR_NOTAVAIL && peer.routing.version == table_->version() ? peer.routing.address
                                                                                                 : look_up(peer);
  }

 private:
  bool is_in_first(fi_addr_t address) const {
    return address < first_.size() && version_ == table_version_->load(std::memory_order_relaxed);
  }
  Channel* known_in_any_context(fi_addr_t address) const;
  fi_addr_t look_up(Channel& peer) const;

  std::shared_ptr<AddressTable> table_;
  std::span<Channel*> first_;  ///< The peers in context 0, whose addresses are their indexes.
  const std::atomic<uint64_t>* table_version_ = nullptr;
  uint64_t version_ = 0;
  size_t departures_ = 0;
  std::vector<std::vector<Channel*>> peers_;  ///< By context, and by index in the vector.
};

}  // namespace weft::core
