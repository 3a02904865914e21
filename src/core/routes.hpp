#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/address_table.hpp"
#include "core/peer.hpp"

namespace weft::link {
class Hub;
}

namespace weft::core {

/// Between one worker's peers and what its address vector calls them, in both directions and without that vector's
/// lock.
class Routes {
 public:
  void bind(std::shared_ptr<AddressTable> table) { table_ = std::move(table); }
  const std::shared_ptr<AddressTable>& table() const { return table_; }

  /// The peer that find() has given for this address, if it still stands.
  Peer* known(fi_addr_t address) const {
    return address < first_.size() && version_ == table_->version() ? first_[address] : known_in_any_context(address);
  }
  /// Null if the vector has no such address. Nothing is dialled yet.
  Peer* find(fi_addr_t address, link::Hub& hub);
  /// Lets the hub forget the peers that nothing else needs.
  void clear(link::Hub& hub);
  /// A session or dial has ended. Now and then, lets the hub forget the peers that have neither.
  void on_departure(link::Hub& hub);

  fi_addr_t address_of(Peer& peer) const {
    if (!table_) {
      return FI_ADDR_NOTAVAIL;
    }
    return peer.address != FI_ADDR_NOTAVAIL && peer.address_version == table_->version() ? peer.address : look_up(peer);
  }

 private:
  Peer* known_in_any_context(fi_addr_t address) const;
  fi_addr_t look_up(Peer& peer) const;

  std::shared_ptr<AddressTable> table_;
  std::span<Peer*> first_;  ///< The peers in context 0, whose addresses are their indexes.
  uint64_t version_ = 0;
  size_t departures_ = 0;
  std::vector<std::vector<Peer*>> peers_;  ///< By context, and by index in the vector.
};

}  // namespace weft::core
