#include "core/context.hpp"

#include <bit>

namespace weft::core {

/// Runs FlowControl::check on the service.
class Context::FlowTimer final : public link::Task {
 public:
  FlowTimer(link::Service& service, Context& context) : Task(service), context_(context) {}

 private:
  void run(os::Time now) override {
    const std::lock_guard lock(*context_.lock_);
    if (now < next_check_) {
      run_at(next_check_);
      return;
    }
    next_check_ = now + FlowControl::check_interval;
    run_at(context_.flow_control_->check(now, context_.worker_->polls(), context_.operations_->has_deferred())
               ? next_check_
               : os::never);
    context_.worker_->scheduler().settle();
  }

  Context& context_;
  os::Time next_check_;
};

Context::Context(Domain& domain, const Config& config) : config_(config), domain_(domain) {
  completions_.receives().provide_for(&queues().receive_count());
}

Context::~Context() { stop(); }

void Context::share_receives(Context& holder) {
  assert(!worker_);
  completions_.receives().provide_for(
      nullptr);  // Thousands of endpoints cannot each keep entries for all those receives.
  receives_ = holder.receives_;
  lock_ = holder.lock_;
  queues().is_shared = true;
}

void Context::attach(std::shared_ptr<Worker> worker) {
  assert(!worker_ && (worker->lock() == lock_ || !queues().is_shared));
  lock_ = worker->lock();
  worker_ = std::move(worker);
}

void Context::start(const std::shared_ptr<link::Port>& port, uint8_t index) {
  assert(worker_ && !is_started());
  {
    const std::lock_guard service_lock(port->service().mutex());
    const std::lock_guard lock(*lock_);
    auto sessions = std::make_unique<link::SessionTable>(static_cast<link::SessionTable::Owner&>(*this),
                                                         worker_->scheduler(), *lock_, rails_, port, index);
    receives_->contexts.reserve(std::bit_ceil(receives_->contexts.size() + 1));
    flow_timer_ = std::make_unique<FlowTimer>(port->service(), *this);
    // Nothing below can fail.
    flow_control_.emplace(config_.limits, queues(), completions_, [this] { flow_timer_->post(); });
    operations_.emplace(worker_->spares().operations, completions_);
    shared_.emplace(Peer::Shared{*this, *worker_, *sessions, config_, completions_, queues(), routes_, *flow_control_,
                                 *operations_});
    receives_->contexts.push_back(this);
    sessions_ = std::move(sessions);
    is_running_ = true;
  }
  domain_.add(*worker_, config_.is_target);
}

[[gnu::flatten]] ssize_t Context::transmit(const Request& request) {
  if (is_inherited()) [[unlikely]] {
    return -FI_EOPBADSTATE;
  }
  const std::lock_guard lock(*lock_);
  if (!is_running_) [[unlikely]] {
    return -FI_EOPBADSTATE;
  }
  Channel* const known = routes_.known(request.destination);
  return known != nullptr ? transmit_to(static_cast<Peer&>(*known), request) : transmit_to_new_peer(request);
}

[[gnu::flatten]] bool Context::try_send(const Request& request) {
  if (is_inherited()) [[unlikely]] {
    return false;
  }
  const std::lock_guard lock(*lock_);
  auto* const peer = static_cast<Peer*>(is_running_ ? routes_.known(request.destination) : nullptr);
  const bool has_left = peer != nullptr && peer->transmit_queue().try_send(request);
  if (has_left) {
    count_direct_send();
  }
  return has_left;
}

[[gnu::noinline, gnu::flatten]] ssize_t Context::transmit_to_new_peer(const Request& request) {
  int error = 0;
  Peer* const peer = find_peer(request.destination, error);
  return peer != nullptr ? transmit_to(*peer, request) : -error;
}

ssize_t Context::transmit_to(Peer& peer, const Request& request) {
  TransmitQueue& queue = peer.transmit_queue();
  const bool has_left = request.is_message() ? queue.try_send(request) : queue.try_access(request);
  if (!has_left) [[unlikely]] {
    return transmit_later(peer, request);
  }
  count_direct_send();
  return 0;
}

// An application that only injects never polls, so it would never see a `pause` frame. This polls for it.
[[gnu::noinline]] void Context::look_for_pause() {
  sends_until_look_ = sends_between_looks;
  if (polls_at_last_look_ == worker_->polls()) {
    worker_->poll();
  }
  polls_at_last_look_ = worker_->polls();
}

[[gnu::noinline]] ssize_t Context::transmit_later(Peer& peer, const Request& request) {
  TransmitQueue& queue = peer.transmit_queue();
  if (queue.is_paused()) {
    flow_control_->on_own_send_paused();
  }
  if (!queue.has_room(request)) {
    worker_->poll();
    return -FI_EAGAIN;
  }
  queue.queue(request);
  if (peer.link() == nullptr) [[unlikely]] {
    sessions_->connect(peer);
  }
  if (peer.can_write()) {
    queue.pump_backlog();
  }
  if (peer.is_busy()) {
    peer.mark_busy();
    worker_->async_progress().want_ticks();
  }
  return 0;
}

[[gnu::noinline]] Peer* Context::find_peer(fi_addr_t address, int& error) {
  error = FI_EINVAL;
  return static_cast<Peer*>(routes_.find(address, *sessions_));
}

ssize_t Context::receive(const ReceiveRequest& request) {
  if (is_inherited()) {
    return -FI_EOPBADSTATE;
  }
  const std::lock_guard lock(*lock_);
  if (completions_.is_closed()) {
    return -FI_EOPBADSTATE;
  }
  const bool is_peek = (request.flags & FI_PEEK) != 0;
  if (is_peek && is_running_) {
    worker_->poll();  // A loop of peeks never finds its queue empty, so fi_cq_read would never poll the links.
  }
  Identity source = any_source;
  Channel* peer = nullptr;
  const bool is_claim = (request.flags & FI_CLAIM) != 0 && !is_peek;
  if (is_directed(request) && routes_.table() && !is_claim) {
    int error = 0;
    peer = routes_.known(request.source);
    peer = peer == nullptr && is_running_ ? find_peer(request.source, error) : peer;
    const auto address = peer == nullptr ? routes_.table()->at(request.source) : std::nullopt;
    if (peer == nullptr && !address) [[unlikely]] {
      return -FI_EINVAL;
    }
    source = peer != nullptr ? peer->key().identity : resolve(address->identity());
  }
  const int result = queues().post(completions_, request, source);
  // A receive must not wait for ever on a peer that has died: a dial finds out, and fails it.
  if (peer != nullptr && peer->link() == nullptr && peer->state() != link::SessionState::closed &&
      (peer->has_secret() || peer->has_loss()) && !is_peek) {
    sessions_->connect(*peer);
  }
  return result;
}

// Maps the identity of a host and port to that of the endpoint found there. A shared receive context has no sessions,
// so this asks every context that receives into the same queues.
Identity Context::resolve(Identity name) const {
  for (const Context* const context : receives_->contexts) {
    if (const Identity found = context->sessions_->resolve(name); found != name) {
      return found;
    }
  }
  return name;
}

void Context::cancel(const void* context) {
  const std::lock_guard lock(*lock_);
  bool found = queues().cancel(completions_, context);
  if (is_started() && context != nullptr && !found) {
    for_each_peer(*sessions_, [&](Peer& peer) { found = found || peer.transmit_queue().cancel(context); });
  }
}

void Context::discard(uint64_t tag, uint64_t ignore) {
  Pattern pattern;
  pattern.tag = tag;
  pattern.ignore = ignore;
  const std::lock_guard lock(*lock_);
  while (auto* const message = static_cast<UnexpectedMessage*>(queues().matcher(true).find_unexpected(pattern))) {
    message->from->discard(*message);
  }
}

void Context::fail(const Request& request, link::Failure failure) {
  const std::lock_guard lock(*lock_);
  completions_.report_transmit(request.kind, request.completion, request.tag, 0, failure);
}

void Context::fail(const ReceiveRequest& request, link::Failure failure) {
  PostedReceive receive;
  receive.completion = request.completion;
  receive.tagged = request.tagged;
  receive.tag = request.tag;
  receive.parting = failure;
  const std::lock_guard lock(*lock_);
  MatchQueues::report_return(completions_, receive);
}

void Context::retain(const std::shared_ptr<Counter>& counter) {
  const std::lock_guard lock(*lock_);
  if (completions_.retains_many()) {
    std::unordered_set<const Counter*> needed;
    queues().find_posted([&](const PostedReceive& receive) {
      needed.insert(receive.completion.counter);
      return false;
    });
    for (const Context* const context : receives_->contexts) {
      for_each_peer(*context->sessions_, [&](Peer& peer) {
        peer.transmit_queue().for_each([&](const Operation& one) { needed.insert(one.completion.counter); });
        peer.receiver().for_each_matched(
            [&](const IncomingMessage& one) { needed.insert(one.receive->completion.counter); });
      });
    }
    completions_.release_counters(needed);
  }
  completions_.retain(counter);
}

size_t Context::min_multi_receive_bytes() const {
  const std::lock_guard lock(*lock_);
  return queues().min_multi_receive_bytes;
}

void Context::set_min_multi_receive_bytes(size_t bytes) {
  const std::lock_guard lock(*lock_);
  queues().min_multi_receive_bytes = bytes;
}

std::unique_ptr<link::Session> Context::make_session(link::Session::Supervisor& supervisor, link::PeerKey key) {
  return std::make_unique<Peer>(supervisor, key, *shared_);
}

void Context::on_renamed(Identity before, Identity after) {
  routes_.clear(*sessions_);
  queues().rename_source(completions_, before, after);
}

std::unordered_set<Identity> Context::awaited_sources() {
  std::unordered_set<Identity> sources;
  queues().find_posted([&](const PostedReceive& receive) {
    sources.insert(receive.source);
    return false;
  });
  return sources;
}

void Context::on_connected(Peer& peer, Bytes /*data*/) {
  if (completions_.is_closed()) {
    peer.leave();
  }
}

void Context::on_ended(Peer& peer, const link::Ending& ending) {
  if (ending.path && on_link_ended) {
    on_link_ended(peer, *ending.path);
  }
  if (is_running_) {
    routes_.on_departure(*sessions_);
  }
}

void Context::detach(bool sending) {
  const std::lock_guard lock(*lock_);
  completions_.detach(sending);
  if (!sending) {
    queues().drop_receives();
  }
  if (!is_started()) {
    return;
  }
  for_each_peer(*sessions_, [&](Peer& peer) {
    if (!sending) {
      peer.receiver().abandon_receives();
    } else if (!peer.transmit_queue().abandon()) {
      sessions_->fail(
          peer, link::Failure::of(FI_ENOMEM, "this process has no memory to finish the transfers of a closed context"));
    }
  });
  worker_->scheduler().settle();
}

void Context::begin_closing(link::Farewell farewell) {
  const std::lock_guard lock(*lock_);
  if (completions_.is_closed()) {
    return;
  }
  completions_.close();
  if (!queues().is_shared) {
    queues().drop_receives();
  }
  if (std::exchange(is_running_, false)) {
    sessions_->refuse_newcomers(farewell);
    for_each_peer(*sessions_, [](Peer& peer) {
      peer.transmit_queue().wind_down();
      peer.receiver().stop_receiving();
      peer.leave();
    });
    begin_lingering();
  }
}

void Context::begin_lingering() {
  if (!linger_) {
    worker_->async_progress().begin_automatic();
  }
  linger_.emplace(*sessions_, completions_, config_.linger);
  worker_->async_progress().hand_over();
}

bool Context::linger() {
  const std::lock_guard lock(*lock_);
  return linger_ && linger_->goes_on();
}

link::Failure Context::conclude() {
  const std::lock_guard lock(*lock_);
  return linger_ ? linger_->conclude() : link::Failure();
}

void Context::stop() {
  if (!is_started()) {
    return;
  }
  begin_closing();
  domain_.remove(*worker_, config_.is_target);
  {
    // Without the service's mutex, since a link may have to wait for its peer.
    const std::lock_guard lock(*lock_);
    linger_.reset();
    worker_->async_progress().end_automatic();
    sessions_->abort_all();
    queues().find_unexpected([&](UnexpectedMessage& message) {
      if (const link::Session& from = message.from->session(); sessions_->find(from.key()) == &from) {
        message.from->discard(message);
      }
      return false;
    });
  }
  // The sessions may be the last to hold the port, whose deleter takes the service's mutex.
  const std::shared_ptr<link::Port> port = sessions_->connections().port();
  const std::lock_guard service_lock(port->service().mutex());
  const std::lock_guard lock(*lock_);
  routes_.clear(*sessions_);
  std::erase(receives_->contexts, this);
  flow_timer_.reset();
  sessions_.reset();
}

}  // namespace weft::core
