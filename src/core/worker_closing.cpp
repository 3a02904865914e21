// How a worker, or one of its contexts, leaves without taking completed sends along.
#include "core/worker.hpp"
#include "os/log.hpp"

namespace weft::core {

using link::Failure;

void Worker::detach(bool sending) {
  const std::lock_guard lock(mailbox_->lock());
  review_loss();
  (sending ? send_outlet_ : receive_outlet_).bind(nullptr);
  review_loss();  // Errors are counted over fewer queues from here on.
  for (const Event event : sending ? std::array{Event::send, Event::write, Event::read}
                                   : std::array{Event::receive, Event::remote_write, Event::remote_read}) {
    counters_[static_cast<size_t>(event)] = nullptr;
  }
  if (!sending) {
    mailbox_->drop_receives();
  }
  if (hub_) {
    for_each_peer([&](Peer& peer) {
      if (!sending) {
        peer.inbox().abandon_receives();
      } else if (!peer.origin().abandon()) {
        hub_->fail(peer,
                   Failure::of(FI_ENOMEM, "this process has no memory to finish the transfers of a closed context"));
      }
    });
    hub_->settle();
  }
}

void Worker::begin_lingering() {
  review_loss();
  linger_.emplace(hub_->switchboard().service().network().now(), config_.linger);
}

void Worker::begin_closing(link::Farewell farewell) {
  const std::lock_guard lock(mailbox_->lock());
  if (std::exchange(closing_, true)) {
    return;
  }
  if (hub_) {
    begin_lingering();
  }
  send_outlet_.bind(nullptr);
  receive_outlet_.bind(nullptr);
  counters_ = {};
  if (!shares_mailbox()) {
    mailbox_->drop_receives();
  }
  if (hub_) {
    hub_->begin_closing(farewell);
    for_each_peer([](Peer& peer) {
      peer.origin().wind_down();
      peer.inbox().stop_receiving();
      peer.hang_up();
    });
    hub_->attendant().take_charge();
  }
}

void Worker::begin_shutdown() {
  const std::lock_guard lock(mailbox_->lock());
  if (!hub_ || closing_) {
    return;
  }
  begin_lingering();
  if (!shares_mailbox()) {
    mailbox_->fail_receives(*this, any_source, Failure::plain(FI_ECANCELED));
  }
  if (fixed_peer_ == nullptr) {
    return;
  }
  Peer& peer = *fixed_peer_;
  if (peer.link() == nullptr) {
    hub_->fail(peer, Failure::of(FI_ECONNABORTED, "the endpoint was shut down first"));
    return;
  }
  peer.origin().withdraw_all();
  peer.origin().cancel_large();
  peer.hang_up();
  hub_->attendant().take_charge();
}

Debt Worker::debt() const {
  Debt debt;
  for_each_peer([&](const Peer& peer) {
    const link::Link* const link = peer.link();
    // After a shutdown the farewell goes out by itself, unless the session has to end to free some buffer.
    const bool awaits_farewell = link != nullptr && (closing_ || peer.needs_buffers());
    const Debt::Kind kind = peer.is_owed()    ? Debt::Kind::frames
                            : awaits_farewell ? Debt::Kind::farewells
                                              : Debt::Kind::none;
    if (kind > debt.kind) {
      debt = {.kind = kind, .first_peer = peer.name()};
    }
    if (kind == debt.kind) {
      ++debt.peers;
      debt.delivered += link != nullptr ? link->delivered() : 0;
    }
  });
  return debt;
}

bool Worker::linger() {
  const std::lock_guard lock(mailbox_->lock());
  return hub_ && linger_ && linger_->goes_on(hub_->switchboard().service().network().now(), debt());
}

Failure Worker::conclude() {
  const std::lock_guard lock(mailbox_->lock());
  if (!hub_ || !linger_) {
    return {};
  }
  const os::Text excuse = linger_->excuse();
  for_each_peer([&](Peer& peer) {
    if (peer.is_owed()) {
      hub_->fail(peer, Failure::of(FI_ETIMEDOUT, excuse));
    } else if (!closing_ && peer.needs_buffers()) {
      hub_->fail(peer, Failure::of(FI_ECANCELED, "the endpoint was shut down with transfers under way"));
    }
  });
  hub_->settle();
  const size_t sends = std::exchange(loss_.sends, 0);
  if (sends == 0) {
    return {};
  }
  os::alert(describe_loss(sends), ": ", Failure::explain(loss_.cause.detail));
  return loss_.cause;
}

void Worker::stop() {
  if (!hub_) {
    return;
  }
  begin_closing();
  domain_.remove(*this);
  {
    // Without the service's mutex, since a link may have to wait for its peer.
    const std::lock_guard lock(mailbox_->lock());
    hub_->disconnect_all();
    for_each_peer([](Peer& peer) { peer.on_ended({}); });
    mailbox_->find_envelope([&](Envelope& envelope) {
      if (&envelope.peer->worker() == this) {
        envelope.peer->inbox().discard(envelope);
      }
      return false;
    });
  }
  // The hub may be the last to hold the port, and the port the service.
  const std::shared_ptr<link::Port> port = hub_->switchboard().port();
  const std::lock_guard service_lock(port->service().mutex());
  const std::lock_guard lock(mailbox_->lock());
  routes_.clear(*hub_);
  std::erase(mailbox_->workers, this);
  flow_control_.stop();
  hub_.reset();
}

}  // namespace weft::core
