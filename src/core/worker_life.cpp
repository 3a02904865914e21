// How a worker starts, connects and stops.
#include "core/worker.hpp"
#include "os/log.hpp"

namespace weft::core {
namespace {

constexpr size_t reported_names_max = 16;

}  // namespace

Worker::Worker(Domain& domain, const Config& config)
    : config_(config), budget_(config.limits), domain_(domain), regions_(domain.regions) {
  receive_outlet_.provide_for(&mailbox_->receive_count());
}

Worker::~Worker() { stop(); }

void Worker::share_mailbox(const Worker& other) {
  receive_outlet_.provide_for(nullptr);  // Thousands of endpoints cannot each keep entries for all of its receives.
  mailbox_ = other.mailbox_;
}

void Worker::bind(std::shared_ptr<AddressTable> addresses) {
  const std::lock_guard lock(mailbox_->lock());
  routes_.bind(std::move(addresses));
}

void Worker::bind(bool sending, std::shared_ptr<CompletionQueue> queue) {
  const std::lock_guard lock(mailbox_->lock());
  (sending ? send_outlet_ : receive_outlet_).bind(std::move(queue));
}

void Worker::bind(Event event, std::shared_ptr<Counter> counter) {
  const std::lock_guard lock(mailbox_->lock());
  counters_[static_cast<size_t>(event)] = std::move(counter);
}

void Worker::detach(bool sending) {
  const std::lock_guard lock(mailbox_->lock());
  (sending ? send_outlet_ : receive_outlet_).bind(nullptr);
  for (const Event event : sending ? std::array{Event::send, Event::write, Event::read}
                                   : std::array{Event::receive, Event::remote_write, Event::remote_read}) {
    counters_[static_cast<size_t>(event)] = nullptr;
  }
  if (!sending) {
    mailbox_->drop_receives();
  }
  if (hub_) {
    // Only the end of its session gets a buffer back from a transfer that is under way.
    for_each_peer([&](Peer& peer) {
      if (sending) {
        peer.origin().disown();
      }
      if (sending ? peer.origin().needs_buffers() : peer.inbox().holds_receives()) {
        hub_->fail(peer, link::Failure::of(FI_ECONNABORTED, "a context was closed with transfers under way"));
      }
    });
    hub_->settle();
  }
}

void Worker::retain(const std::shared_ptr<Counter>& counter) {
  const std::lock_guard lock(mailbox_->lock());
  if (std::count(retained_.begin(), retained_.end(), counter) == 0) {
    retained_.push_back(counter);
  }
}

void Worker::adopt_bindings(Worker& user) {
  const std::lock_guard lock(mailbox_->lock());
  if (!user.receive_outlet_.queue()) {
    user.receive_outlet_.bind(receive_outlet_.queue());
  } else if (!receive_outlet_.queue()) {
    receive_outlet_.bind(user.receive_outlet_.queue());
  }
  auto& own_counter = user.counters_[static_cast<size_t>(Event::receive)];
  own_counter = own_counter ? own_counter : counters_[static_cast<size_t>(Event::receive)];
  if (!routes_.table()) {
    routes_.bind(user.routes_.table());
  }
}

size_t Worker::min_multi_receive_bytes(std::optional<size_t> change) {
  const std::lock_guard lock(mailbox_->lock());
  return mailbox_->min_multi_receive_bytes = change.value_or(mailbox_->min_multi_receive_bytes);
}

void Worker::start(const std::shared_ptr<link::Port>& port, uint8_t context) {
  {
    const std::lock_guard service_lock(port->service().mutex());
    const std::lock_guard lock(mailbox_->lock());
    hub_ = std::make_unique<link::Hub>(static_cast<Owner&>(*this), mailbox_->lock(), config_.link, port, context);
  }
  domain_.add(*this, config_.is_target);
  if (domain_.is_attended()) {
    hand_over();
  }
}

void Worker::hand_over() {
  if (is_inherited()) {
    return;
  }
  const std::lock_guard lock(mailbox_->lock());
  if (hub_) {
    hub_->attendant().take_charge();
  }
}

void Worker::forget(const Region& region) {
  if (!is_inherited()) {
    const std::lock_guard lock(mailbox_->lock());
    regions_.forget(region);
  }
}

std::unique_ptr<link::Contact> Worker::make_contact(link::PeerKey key) { return std::make_unique<Peer>(*this, key); }

void Worker::on_renamed(Identity before, Identity after) {
  routes_.clear(*hub_);
  mailbox_->rename_source(*this, before, after);
}

void Worker::on_taken_over(Peer& old, Peer& heir) {
  if (fixed_peer_ == &old) {
    fixed_peer_ = &heir;
    heir.routed = std::exchange(old.routed, false);
  }
}

void Worker::connect(const link::Address& address, Bytes data) {
  const std::lock_guard service_lock(hub_->switchboard().service().mutex());
  hub_->switchboard().set_application_data(data);
  const std::lock_guard lock(mailbox_->lock());
  fixed_peer_ = &static_cast<Peer&>(hub_->contact(address, 0));
  fixed_peer_->routed = true;
  hub_->connect(*fixed_peer_);
}

bool Worker::accept(Identity peer, Bytes data) {
  link::Switchboard& switchboard = hub_->switchboard();
  const std::lock_guard service_lock(switchboard.service().mutex());
  return switchboard.port()->accept(peer, switchboard, data);
}

void Worker::disconnect() {
  const std::lock_guard lock(mailbox_->lock());
  if (!shares_mailbox()) {
    mailbox_->fail_receives(*this, any_source, link::Failure::plain(FI_ECANCELED));
  }
  if (fixed_peer_ == nullptr) {
    return;
  }
  Peer& peer = *fixed_peer_;
  peer.origin().withdraw_all();
  if (peer.link() == nullptr) {
    hub_->fail(peer, link::Failure::of(FI_ECONNABORTED, "the endpoint was shut down first"));
  } else if (peer.origin().needs_buffers() || peer.inbox().holds_receives()) {
    // Only the end of the session gets those buffers back.
    hub_->fail(peer, link::Failure::of(FI_ECANCELED, "the endpoint was shut down with transfers under way"));
    hub_->settle();
  } else {
    peer.hang_up();
    poll();
  }
}

void Worker::on_connected(Peer& peer, Bytes data) {
  if (closing_) {
    peer.hang_up();
  } else if (config_.connected) {
    fixed_peer_ = &peer;
    peer.routed = true;
    hub_->begin_closing();  // A connected endpoint has one session in its life.
    listener_({.up = true, .data = data});
  }
}

void Worker::on_ended(Peer& peer, std::optional<link::Path> path, link::Failure failure, bool is_lost, Bytes data) {
  if (path && !peer.traffic().is_empty()) {
    PathTotal& total = totals_[static_cast<size_t>(*path)];
    total.traffic += peer.traffic();
    try {
      if (std::count(total.names.begin(), total.names.end(), peer.name().view()) == 0 &&
          ++total.peer_count <= reported_names_max) {
        total.names.emplace_back(peer.name().view());
      }
    } catch (const std::bad_alloc&) {
      os::inform("no memory to note ", peer.name(), " for the report");
    }
  }
  if (closing_) {
    return;
  }
  if (&peer == fixed_peer_) {
    fixed_peer_ = nullptr;
    if (failure && path && !shares_mailbox()) {
      mailbox_->fail_receives(*this, any_source, failure);
    }
    listener_({.up = false, .was_up = path.has_value(), .failure = failure, .data = data});
  } else if (is_lost) {
    mailbox_->fail_receives(*this, peer.key().identity, failure);
  }
}

void Worker::begin_closing() {
  const std::lock_guard lock(mailbox_->lock());
  if (std::exchange(closing_, true)) {
    return;
  }
  send_outlet_.bind(nullptr);
  receive_outlet_.bind(nullptr);
  counters_ = {};
  if (!shares_mailbox()) {
    mailbox_->drop_receives();
  }
  if (hub_) {
    hub_->begin_closing();
    for_each_peer([](Peer& peer) {
      peer.origin().wind_down();
      peer.inbox().stop_receiving();
      peer.hang_up();
    });
    hub_->attendant().take_charge();
  }
}

Worker::Debt Worker::debt() {
  const std::lock_guard lock(mailbox_->lock());
  Debt debt = Debt::none;
  if (hub_) {
    for_each_peer([&](Peer& peer) {
      const link::Link* const link = peer.link();
      if (peer.origin().has_backlog() || (link != nullptr && (peer.replies().is_busy() || link->has_undelivered()))) {
        debt = Debt::messages;
      } else if (link != nullptr) {
        debt = std::max(debt, Debt::goodbyes);
      }
    });
  }
  return debt;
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
    for_each_peer([](Peer& peer) { peer.on_ended({}, 0, {}); });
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
  hub_.reset();
}

}  // namespace weft::core
