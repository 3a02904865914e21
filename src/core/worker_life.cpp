// How a worker is set up, and what it does when a session begins or ends.
#include <bit>

#include "core/worker.hpp"
#include "os/log.hpp"

namespace weft::core {
namespace {

constexpr size_t reported_names_max = 16;

}  // namespace

Worker::Worker(Domain& domain, const Config& config)
    : config_(config), flow_control_(*this, config.limits), domain_(domain), regions_(domain.regions) {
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

void Worker::retain(const std::shared_ptr<Counter>& counter) {
  const std::lock_guard lock(mailbox_->lock());
  if (retained_.size() > 2 * retained_kept_ + 16) {
    release_counters();
  }
  retained_.insert(counter);
}

// Lets go of those that the application has closed and no operation points to.
void Worker::release_counters() {
  std::unordered_set<const Counter*> needed;
  for (const bool tagged : {false, true}) {
    for (const Pattern& pattern : mailbox_->matcher(tagged).posted()) {
      needed.insert(static_cast<const Receive&>(pattern).notice.counter);
    }
  }
  for (const Worker* const worker : mailbox_->workers) {
    worker->for_each_peer([&](Peer& peer) {
      peer.origin().for_each([&](const Operation& operation) { needed.insert(operation.notice.counter); });
      peer.inbox().for_each_arrival([&](const Arrival& arrival) { needed.insert(arrival.receive->notice.counter); });
    });
  }
  std::erase_if(retained_,
                [&](const auto& counter) { return counter.use_count() == 1 && !needed.contains(counter.get()); });
  retained_kept_ = retained_.size();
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
    auto hub = std::make_unique<link::Hub>(static_cast<Owner&>(*this), mailbox_->lock(), config_.link, port, context);
    mailbox_->workers.reserve(std::bit_ceil(mailbox_->workers.size() + 1));
    flow_control_.start(port->service());
    mailbox_->workers.push_back(this);
    hub_ = std::move(hub);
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

std::unordered_set<Identity> Worker::awaited_sources() {
  std::unordered_set<Identity> sources;
  for (const bool tagged : {false, true}) {
    for (const Pattern& pattern : mailbox_->matcher(tagged).posted()) {
      sources.insert(pattern.source);
    }
  }
  return sources;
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

void Worker::on_connected(Peer& peer, Bytes data) {
  if (closing_) {
    peer.hang_up();
  } else if (config_.connected) {
    fixed_peer_ = &peer;
    peer.routed = true;
    hub_->begin_closing(link::Farewell::none);  // A connected endpoint has one session in its life.
    listener_({.up = true, .data = data});
  }
}

void Worker::on_ended(Peer& peer, const link::Ending& ending, const Outcome& outcome) {
  const link::Failure failure = ending.failure;
  if (outcome.path && !peer.traffic().is_empty()) {
    add_to_report(peer, *outcome.path);
  }
  if (!closing_ && &peer == fixed_peer_) {
    fixed_peer_ = nullptr;
    if (failure && outcome.path && !shares_mailbox()) {
      mailbox_->fail_receives(*this, any_source, failure);
    }
    listener_({.up = false, .was_up = outcome.path.has_value(), .failure = failure, .data = ending.data});
  } else if (!closing_) {
    if (outcome.sends_no_more) {
      mailbox_->fail_receives(*this, peer.key().identity, failure);
    }
    routes_.on_departure(*hub_);
  }
  if (failure) {
    report_loss(ending, outcome);
  }
}

void Worker::add_to_report(const Peer& peer, link::Path path) {
  PathTotal& total = totals_[static_cast<size_t>(path)];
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

}  // namespace weft::core
