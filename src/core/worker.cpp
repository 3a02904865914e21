// A worker's data path.
#include "core/worker.hpp"

namespace weft::core {

using link::Failure;
using Kind = Request::Kind;

constexpr int sends_between_looks = 4096;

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
    const Peer* const peer = known_route(posting.source);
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
  if (posting.source != FI_ADDR_UNSPEC && config_.directed_receives && addresses_ && !is_claim) {
    peer = hub_ ? route(posting.source) : nullptr;
    const auto address = peer == nullptr ? addresses_->at(posting.source) : std::nullopt;
    if (peer == nullptr && !address) [[unlikely]] {
      return -FI_EINVAL;
    }
    source = peer != nullptr ? peer->key().identity : mailbox_->resolve(address->identity());
  }
  const int result = mailbox_->post(*this, posting, source);
  // A receive must not wait for ever on a peer that has died: a dial finds out, and fails it.
  if (peer != nullptr && (peer->has_failed() || !peer->is_named()) && peer->has_secret() &&
      (posting.flags & FI_PEEK) == 0) {
    hub_->connect(*peer);
  }
  return result;
}

void Worker::cancel(const void* context) {
  const std::lock_guard lock(mailbox_->lock());
  bool found = mailbox_->cancel(*this, context);
  if (hub_ && context != nullptr && !found) {
    for_each_peer([&](Peer& peer) { found = found || peer.origin().cancel(context); });
  }
}

[[gnu::noinline]] Peer* Worker::other_known_route(fi_addr_t address) const {
  if (routes_.empty() || routes_version_ != addresses_->version()) {
    return fixed_peer_ != nullptr && !fixed_peer_->is_hanging_up() ? fixed_peer_ : nullptr;
  }
  const uint64_t context = addresses_->context_of(address);
  const uint64_t index = addresses_->index_of(address);
  return context < routes_.size() && index < routes_[context].size() ? routes_[context][index] : nullptr;
}

[[gnu::noinline]] Peer* Worker::find_route(fi_addr_t address) {
  if (config_.connected) {
    return nullptr;
  }
  if (routes_version_ != addresses_->version()) {
    clear_routes();
  }
  const uint64_t context = addresses_->context_of(address);
  const uint64_t index = addresses_->index_of(address);
  const std::optional<link::Address> found = addresses_->at(address);
  if (!found || context > UINT8_MAX) {
    return nullptr;
  }
  auto& peer = static_cast<Peer&>(hub_->contact(*found, static_cast<uint8_t>(context)));
  routes_.resize(std::max<size_t>(routes_.size(), context + 1));
  routes_[context].resize(std::max<size_t>(routes_[context].size(), index + 1));
  routes_[context][index] = &peer;
  first_routes_ = routes_[0];
  peer.routed = true;
  return &peer;
}

void Worker::clear_routes() {
  for (const std::vector<Peer*>& peers : routes_) {
    for (Peer* const peer : peers) {
      if (peer != nullptr) {
        peer->routed = false;
        hub_->release(*peer);
      }
    }
  }
  routes_.clear();
  first_routes_ = {};
  routes_version_ = addresses_ ? addresses_->version() : 0;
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

void Worker::report_request(Kind kind, const Notice& notice, uint64_t tag, size_t size, Failure failure) {
  struct Form {
    uint64_t flags;
    Event event;
  };
  static constexpr std::array<Form, 6> forms{{
      {FI_MSG | FI_SEND, Event::send},
      {FI_TAGGED | FI_SEND, Event::send},
      {FI_RMA | FI_WRITE, Event::write},
      {FI_RMA | FI_READ, Event::read},
      {FI_ATOMIC | FI_WRITE, Event::write},
      {FI_ATOMIC | FI_READ, Event::read},
  }};
  const Form& form = forms[static_cast<size_t>(kind)];
  if (!closing_) [[likely]] {
    send_outlet_.report(notice, {.context = notice.context, .flags = form.flags, .tag = tag, .failure = failure},
                        counter(form.event), size);
  }
}

Completion Worker::describe(Peer& peer, uint64_t tag, const Summary& summary) {
  const bool has_data = (summary.flags & wire::has_data) != 0;
  return {.flags = FI_RECV | (summary.is_tagged() ? FI_TAGGED : FI_MSG) | (has_data ? FI_REMOTE_CQ_DATA : 0),
          .size = summary.size,
          .data = has_data ? summary.data : 0,
          .tag = tag,
          .source = source_of(peer)};
}

void Worker::report_receive(Peer& peer, Receive& receive, size_t place, uint64_t tag, const Summary& summary,
                            Failure failure) {
  Notice notice = receive.notice;
  Completion completion = describe(peer, tag, summary);
  completion.context = notice.context;
  completion.buffer = receive.buffers.at(place).data();
  completion.failure = failure;
  if (const size_t room = receive.buffers.size() - place; failure) [[unlikely]] {
    completion.size = 0;
  } else if (summary.size > room) [[unlikely]] {
    completion.size = room;
    completion.overflow = summary.size - room;
    completion.failure = Failure::of(FI_ETRUNC, "a message of ", summary.size, " bytes from ", peer.name(),
                                     " was truncated to fit a buffer of ", room);
  } else if (config_.source_errors && completion.source == FI_ADDR_NOTAVAIL) [[unlikely]] {
    completion.failure = introduce(peer);
  }
  const bool is_last_of_many = receive.multi && receive.spent && receive.arriving == 1;
  if (is_last_of_many && !receive.parting) [[unlikely]] {
    completion.flags |= FI_MULTI_RECV;
    notice.entry = true;
  }
  if (!closing_) [[likely]] {
    receive_outlet_.report(notice, completion, counter(Event::receive), completion.size);
  }
  if (is_last_of_many && receive.parting) [[unlikely]] {
    report_return(receive);
  }
  mailbox_->settle(receive);
}

Failure Worker::introduce(Peer& peer) {
  try {
    if (receive_outlet_.queue()) {
      receive_outlet_.queue()->introduce(peer.introduction());
    }
  } catch (const std::bad_alloc&) {
    return {};  // The message is delivered as without FI_SOURCE_ERR.
  }
  return Failure::of(FI_EADDRNOTAVAIL, "the sender, ", peer.name(),
                     ", is not in the address vector; err_data has its address");
}

void Worker::report_return(const Receive& receive) {
  const uint64_t kind = FI_RECV | (receive.tagged ? FI_TAGGED : FI_MSG);
  const Completion completion{.context = receive.notice.context,
                              .flags = (receive.parting ? kind : 0) | (receive.multi ? FI_MULTI_RECV : 0),
                              .tag = receive.tag,
                              .failure = receive.parting};
  if (receive.parting && !closing_) {
    receive_outlet_.report(receive.notice, completion, counter(Event::receive), 0);
  } else {
    receive_outlet_.push(completion);
  }
}

void Worker::fail(const Request& request, Failure failure) {
  const std::lock_guard lock(mailbox_->lock());
  report_request(request.kind, request.notice, request.tag, 0, failure);
}

void Worker::fail(const Posting& posting, Failure failure) {
  Receive receive;
  receive.notice = posting.notice;
  receive.tagged = posting.tagged;
  receive.tag = posting.tag;
  receive.parting = failure;
  const std::lock_guard lock(mailbox_->lock());
  report_return(receive);
}

fi_addr_t Worker::source_of(Peer& peer) {
  if (!config_.sources || !addresses_) {
    return FI_ADDR_NOTAVAIL;
  }
  return peer.address != FI_ADDR_NOTAVAIL && peer.address_version == addresses_->version() ? peer.address
                                                                                           : look_up(peer);
}

[[gnu::noinline]] fi_addr_t Worker::look_up(Peer& peer) {
  peer.address_version = addresses_->version();
  peer.address = FI_ADDR_NOTAVAIL;
  try {
    peer.address = addresses_->find(peer.key().identity);
    for (const Identity alias : peer.aliases()) {
      peer.address = std::min(peer.address, addresses_->find(alias));
    }
  } catch (const std::bad_alloc&) {
    return FI_ADDR_NOTAVAIL;  // Without memory for the index, the source is unknown for now.
  }
  return peer.address;
}

void Worker::pause(Peer& peer) {
  if (!static_cast<Hook<Paused>&>(peer).is_linked()) {
    paused_.push_back(peer);
    peer.replies().send({.kind = wire::Kind::pause});
  }
}

void Worker::resume_paused(Peer& peer, size_t envelopes) {
  const bool is_innocent = envelopes < config_.limits.envelopes_of_innocent / 2 + 1;
  if (!budget_.is_under_cap() && !is_innocent) {
    return;
  }
  paused_.remove_and_dispose_if([&](const Peer& other) { return &other == &peer || budget_.is_under_cap(); },
                                [](Peer* other) { other->replies().send({.kind = wire::Kind::proceed}); });
}

}  // namespace weft::core
