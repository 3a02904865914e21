#include "core/connected_context.hpp"

namespace weft::core {

void ConnectedContext::adopt(Peer& peer) {
  peer_ = &peer;
  peer.routing.is_routed = true;
}

void ConnectedContext::connect(const link::Address& address, Bytes data) {
  link::ConnectionManager& connections = sessions().connections();
  const std::lock_guard service_lock(connections.service().mutex());
  connections.set_application_data(data);
  const std::lock_guard guard(*lock());
  adopt(static_cast<Peer&>(sessions().session(address, 0)));
  sessions().connect(*peer_);
}

bool ConnectedContext::accept(Identity peer, Bytes data) {
  link::ConnectionManager& connections = sessions().connections();
  const std::lock_guard service_lock(connections.service().mutex());
  connections.set_application_data(data);
  return connections.port()->accept(peer, connections);
}

void ConnectedContext::begin_shutdown() {
  const std::lock_guard guard(*lock());
  if (!is_started() || completions().is_closed()) {
    return;
  }
  completions().begin_leaving();
  if (!queues().is_shared) {
    queues().fail_receives(completions(), any_source, link::Failure::plain(FI_ECANCELED));
  }
  if (peer_ != nullptr && peer_->link() == nullptr) {
    sessions().fail(*peer_, link::Failure::of(FI_ECONNABORTED, "the endpoint was shut down first"));
  } else if (peer_ != nullptr) {
    peer_->transmit_queue().rendezvous().cancel_all();
    peer_->transmit_queue().cancel_large();
    peer_->leave();
  }
  begin_lingering();
}

Peer* ConnectedContext::find_peer(fi_addr_t /*address*/, int& error) {
  error = FI_ENOTCONN;
  return peer_ != nullptr && !peer_->is_hanging_up() ? peer_ : nullptr;
}

void ConnectedContext::on_connected(Peer& peer, Bytes data) {
  Context::on_connected(peer, data);
  if (!completions().is_closed()) {
    adopt(peer);
    sessions().refuse_newcomers(link::Farewell::none);
    listener_({.up = true, .data = data});
  }
}

void ConnectedContext::on_ended(Peer& peer, const link::Ending& ending) {
  Context::on_ended(peer, ending);
  if (&peer != peer_) {
    return;
  }
  peer_ = nullptr;
  if (completions().is_closed()) {
    return;
  }
  if (ending.failure && ending.path && !queues().is_shared) {
    queues().fail_receives(completions(), any_source, ending.failure);
  }
  listener_({.up = false, .was_up = ending.path.has_value(), .failure = ending.failure, .data = ending.data});
}

void ConnectedContext::on_taken_over(Peer& old, Peer& heir) {
  if (peer_ == &old) {
    old.routing.is_routed = false;
    adopt(heir);
  }
}

}  // namespace weft::core
