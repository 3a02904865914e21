#include "core/address/routes.hpp"

namespace weft::core {

[[gnu::noinline]] Channel* Routes::known_in_any_context(fi_addr_t address) const {
  if (peers_.empty() || version_ != table_->version()) {
    return nullptr;
  }
  const uint64_t context = table_->context_of(address);
  const uint64_t index = table_->index_of(address);
  return context < peers_.size() && index < peers_[context].size() ? peers_[context][index] : nullptr;
}

Channel* Routes::find(fi_addr_t address, link::SessionTable& sessions) {
  if (version_ != table_->version()) {
    clear(sessions);
  }
  const uint64_t context = table_->context_of(address);
  const uint64_t index = table_->index_of(address);
  const std::optional<link::Address> found = table_->at(address);
  if (!found || context > UINT8_MAX) {
    return nullptr;
  }
  auto& peer = static_cast<Channel&>(sessions.session(*found, static_cast<uint8_t>(context)));
  peers_.resize(std::max<size_t>(peers_.size(), context + 1));
  peers_[context].resize(std::max<size_t>(peers_[context].size(), index + 1));
  peers_[context][index] = &peer;
  first_ = peers_[0];
  table_version_ = &table_->version_word();
  peer.routing.is_routed = true;
  return &peer;
}

void Routes::clear(link::SessionTable& sessions) {
  for (const std::vector<Channel*>& context : peers_) {
    for (Channel* const peer : context) {
      if (peer != nullptr) {
        peer->routing.is_routed = false;
        sessions.release(*peer);
      }
    }
  }
  peers_.clear();
  first_ = {};
  version_ = table_ ? table_->version() : 0;
}

// Departed peers are freed only in batches, so that errors and `weft inspect` can still name the first few.
void Routes::on_departure(link::SessionTable& sessions) {
  constexpr size_t departures_a_sweep = 128;
  if (++departures_ % departures_a_sweep != 0) {
    return;
  }
  for (std::vector<Channel*>& context : peers_) {
    for (Channel*& peer : context) {
      if (peer != nullptr && peer->link() == nullptr && !peer->is_dialling()) {
        peer->routing.is_routed = false;
        sessions.release(*std::exchange(peer, nullptr));
      }
    }
  }
}

[[gnu::noinline]] fi_addr_t Routes::look_up(Channel& peer) const {
  peer.routing.version = table_->version();
  peer.routing.address = FI_ADDR_NOTAVAIL;
  try {
    peer.routing.address = table_->find(peer.key().identity);
    for (const link::Identity alias : peer.aliases()) {
      peer.routing.address = std::min(peer.routing.address, table_->find(alias));
    }
  } catch (const std::bad_alloc&) {
    return FI_ADDR_NOTAVAIL;  // Without memory for the index, the source is unknown for now.
  }
  return peer.routing.address;
}

}  // namespace weft::core
