// How a worker takes operations and makes progress.
#include "core/worker.hpp"

namespace weft::core {
namespace {

constexpr int sends_between_looks = 4096;

}  // namespace

[[gnu::flatten]] ssize_t Worker::transmit(const Request& request) {
  if (is_inherited()) [[unlikely]] {
    return -FI_EOPBADSTATE;
  }
  const std::lock_guard lock(mailbox_->lock());
  if (!hub_ || closing_) [[unlikely]] {
    return -FI_EOPBADSTATE;
  }
  Peer* const peer = route(request.destination);
  if (peer == nullptr) [[unlikely]] {
    return config_.connected ? -FI_ENOTCONN : -FI_EINVAL;
  }
  Origin& origin = peer->origin();
  if (!(request.is_message() ? origin.try_send(request) : origin.try_access(request))) [[unlikely]] {
    return transmit_later(*peer, request);
  }
  if (++direct_sends_ % sends_between_looks == 0) [[unlikely]] {
    look_for_pause();
  }
  return 0;
}

// An application that does nothing but inject never polls, and would never hear a receiver that has had enough.
[[gnu::noinline]] void Worker::look_for_pause() {
  if (std::exchange(polls_at_last_look_, polls()) == polls()) {
    poll();
    polls_at_last_look_ = polls();
  }
}

[[gnu::noinline]] ssize_t Worker::transmit_later(Peer& peer, const Request& request) {
  Origin& origin = peer.origin();
  if (!origin.has_room(request)) {
    if (origin.is_paused()) {
      flow_control_.on_own_send_paused();
    }
    poll();
    return -FI_EAGAIN;
  }
  origin.queue(request);
  if (peer.link() == nullptr) [[unlikely]] {
    hub_->connect(peer);
  }
  if (peer.can_write()) {
    origin.pump_backlog();
  }
  if (peer.is_busy()) {
    peer.mark_busy();
    hub_->attendant().want_ticks();
  }
  return 0;
}

[[gnu::flatten]] ssize_t Worker::receive(const Posting& posting) {
  if (is_inherited()) [[unlikely]] {
    return -FI_EOPBADSTATE;
  }
  const std::lock_guard lock(mailbox_->lock());
  if (closing_) [[unlikely]] {
    return -FI_EOPBADSTATE;
  }
  Identity source = any_source;
  bool is_usual = (posting.flags & (FI_PEEK | FI_CLAIM)) == 0;
  if (posting.source != FI_ADDR_UNSPEC && config_.directed_receives) {
    const Peer* const peer = routes_.known(posting.source);
    is_usual = is_usual && peer != nullptr && peer->link() != nullptr;
    source = is_usual ? peer->key().identity : any_source;
  }
  return is_usual ? mailbox_->post(*this, posting, source) : receive_unusual(posting);
}

// A peek, a claim, or a receive from a peer that has no link.
[[gnu::noinline]] ssize_t Worker::receive_unusual(const Posting& posting) {
  if ((posting.flags & FI_PEEK) != 0 && hub_) {
    poll();  // A loop of peeks always finds an entry in its queue, and would otherwise never get to the links.
  }
  Identity source = any_source;
  Peer* peer = nullptr;
  const bool is_claim = (posting.flags & (FI_CLAIM | FI_PEEK)) == FI_CLAIM;
  if (posting.source != FI_ADDR_UNSPEC && config_.directed_receives && routes_.table() && !is_claim) {
    peer = hub_ ? route(posting.source) : nullptr;
    const auto address = peer == nullptr ? routes_.table()->at(posting.source) : std::nullopt;
    if (peer == nullptr && !address) [[unlikely]] {
      return -FI_EINVAL;
    }
    source = peer != nullptr ? peer->key().identity : resolve(address->identity());
  }
  const int result = mailbox_->post(*this, posting, source);
  // A receive must not wait for ever on a peer that has died: a dial finds out, and fails it.
  if (peer != nullptr && (peer->has_failed() || !(peer->is_named() || peer->has_closed())) &&
      (peer->has_secret() || peer->is_severed()) && (posting.flags & FI_PEEK) == 0) {
    hub_->connect(*peer);
  }
  return result;
}

// What a host and port has turned out to be. A shared receive context has no hub of its own to ask.
Identity Worker::resolve(Identity name) const {
  for (const Worker* const worker : mailbox_->workers) {
    if (const Identity found = worker->hub_->resolve(name); found != name) {
      return found;
    }
  }
  return name;
}

void Worker::cancel(const void* context) {
  const std::lock_guard lock(mailbox_->lock());
  bool found = mailbox_->cancel(*this, context);
  if (hub_ && context != nullptr && !found) {
    for_each_peer([&](Peer& peer) { found = found || peer.origin().cancel(context); });
  }
}

[[gnu::noinline]] Peer* Worker::find_route(fi_addr_t address) {
  if (config_.connected) {
    return fixed_peer_ != nullptr && !fixed_peer_->is_hanging_up() ? fixed_peer_ : nullptr;
  }
  return routes_.find(address, *hub_);
}

bool Worker::progress() {
  if (is_inherited()) [[unlikely]] {
    return false;
  }
  const std::unique_lock lock(mailbox_->lock(), std::try_to_lock);
  return lock && hub_ && poll();
}

bool Worker::poll() {
  polls_.store(polls() + 1, std::memory_order_relaxed);
  hub_->attendant().on_poll();
  const bool worked = turn();
  if (owes()) [[unlikely]] {
    hub_->attendant().want_ticks();
  }
  return worked;
}

bool Worker::turn() {
  link::Rota& rota = hub_->rota();
  rota.flush();
  turning_ = true;
  bool worked = rota.poll();
  if (!busy_.empty()) {
    worked |= pump();
  }
  turning_ = false;
  hub_->settle();
  return worked;
}

[[gnu::noinline]] bool Worker::pump() {
  bool worked = false;
  for (auto peer = busy_.begin(); peer != busy_.end();) {
    worked |= peer->pump();
    peer = peer->is_busy() ? std::next(peer) : busy_.erase(peer);
  }
  return worked;
}

// What is left over must go out even if the application never calls again. A turn sees to that when it ends.
void Worker::mark_busy(Peer& peer) {
  busy_.push_back(peer);
  if (!turning_) {
    hub_->attendant().want_ticks();
  }
}

size_t Worker::eager_bytes_max(link::Link& link) const {
  // Up to these sizes the round trip that asks for the payload would cost more than a copy that it might save.
  constexpr size_t tcp_bytes = size_t{1} << 20;
  constexpr size_t copied_twice_bytes = size_t{128} << 10;
  const bool is_copied_once = link.bulk() == nullptr || link.bulk()->works();
  return std::min(config_.eager_bytes_max, link.path() == link::Path::tcp ? tcp_bytes
                                           : is_copied_once               ? local_eager_bytes
                                                                          : copied_twice_bytes);
}

bool Worker::has_sleeper() const {
  const auto sleeps = [](const auto& object) { return object && object->has_sleeper(); };
  return sleeps(send_outlet_.queue()) || sleeps(receive_outlet_.queue()) ||
         std::any_of(counters_.begin(), counters_.end(), sleeps);
}

}  // namespace weft::core
