#include "core/inbox.hpp"

#include "core/worker.hpp"

namespace weft::core {
namespace {

using link::Bulk;
using link::Failure;
using State = Envelope::State;

bool has_payload(State state) { return state == State::stored || state == State::arriving; }

size_t injected_bytes(const Summary& summary) { return (summary.flags & wire::injected) != 0 ? summary.size : 0; }

}  // namespace

void Arrival::advance(size_t bytes) {
  arrived += bytes;
  if (left() == 0) {
    inbox->finish(*this);
  }
}

Inbox::Inbox(Peer& peer) : peer_(peer), worker_(peer.worker()) {}

bool Inbox::on_message(Bytes frame, size_t body_bytes) {
  wire::Message message{};
  if (frame.size() < sizeof message || !wire::take(frame, message.header) || !wire::take(frame, message.tag) ||
      !wire::take(frame, message.data) || frame.size() + body_bytes > message.header.count) [[unlikely]] {
    return false;
  }
  const Summary summary{message.data, message.header.count, message.header.flags};
  const bool is_injected = (summary.flags & wire::injected) != 0;
  if (is_injected ? summary.size > wire::inject_bytes_max : !allowance_.covers(summary.size)) [[unlikely]] {
    return false;
  }
  // Named once, since the compiler must assume that a copied byte has changed any member.
  Worker& worker = worker_;
  Peer& peer = peer_;
  Mailbox& mailbox = worker.mailbox();
  Matcher& matcher = mailbox.matcher(summary.is_tagged());
  worker.receive_outlet().ensure();
  auto* const receive =
      worker.is_closing() ? nullptr : static_cast<Receive*>(matcher.find_posted(message.tag, peer.key().identity));
  const Room buffer = receive != nullptr ? receive->buffers.front() : Room();
  if (receive == nullptr || receive->multi || frame.size() != summary.size || buffer.size() < summary.size ||
      (summary.flags & wire::wants_answer) != 0 || worker.config().source_errors) [[unlikely]] {
    begin_message(message.tag, summary, frame, receive);
    return true;
  }
  // The usual case needs no Arrival: all of the message is here, and it fits.
  link::copy_bytes(buffer.data(), frame.data(), frame.size());
  Completion completion = worker.describe(peer, message.tag, summary);
  completion.context = receive->notice.context;
  completion.buffer = buffer.data();
  worker.receive_outlet().report(receive->notice, completion, worker.counter(Worker::Event::receive), summary.size);
  matcher.remove(*receive);
  mailbox.recycle(*receive);
  peer.count_received(summary.size);
  if (!is_injected) {
    allowance_.spend(summary.size);
    free_credit(summary);
  }
  return true;
}

[[gnu::noinline]] void Inbox::begin_message(uint64_t tag, Summary summary, Bytes bytes, Receive* receive) {
  if (receive != nullptr && receive->multi) {
    receive = worker_.mailbox().match(worker_, tag, peer_.key().identity, summary);
  }
  auto arrival = worker_.arrivals().lease();
  open(*arrival, tag, summary, 0);
  if (receive != nullptr) {
    direct(*arrival, *receive);
  } else {
    auto envelope = worker_.mailbox().envelopes.lease();
    const Room storage = envelope->storage.prepare(summary.size);
    arrival->copy.local.append(storage.data(), storage.size());
    arrival->envelope = &file(*envelope.release(), tag, summary, State::arriving);
  }
  allowance_.spend(summary.size - injected_bytes(summary));
  eager_ = arrival.release();
  peer_.feed(*eager_, bytes, summary.size);
}

bool Inbox::on_announce(Bytes frame) {
  wire::Announce announce{};
  Bulk::Offer offer;
  if (!wire::take(frame, announce) || announce.id == 0) {
    return false;
  }
  const uint64_t tag = announce.message.tag;
  const bool offered = wire::take(frame, offer);
  const Summary summary{announce.message.data, announce.size,
                        static_cast<uint8_t>(announce.message.header.flags & (wire::tagged | wire::has_data))};
  if (offered && (peer_.link()->bulk() == nullptr || offer.buffers().size() != summary.size)) {
    return false;
  }
  Mailbox& mailbox = worker_.mailbox();
  worker_.receive_outlet().ensure();
  if (Receive* const receive =
          worker_.is_closing() ? nullptr : mailbox.match(worker_, tag, peer_.key().identity, summary)) {
    auto arrival = worker_.arrivals().lease();
    worker_.receive_outlet().ensure();
    if (!offered || peer_.link()->bulk()->take(offer)) {
      direct(open(*arrival, tag, summary, announce.id), *receive);
      get_payload(*arrival.release(), offered ? &offer : nullptr);
    }
    return true;
  }
  auto envelope = mailbox.envelopes.lease();
  if (offered) {
    wire::put(envelope->storage.prepare(sizeof offer), offer);
  }
  envelope->id = announce.id;
  file(*envelope.release(), tag, summary, offered ? State::offered : State::announced);
  return true;
}

bool Inbox::on_payload(Bytes frame, size_t body_bytes) {
  wire::Transfer transfer{};
  const auto arrival = wire::take(frame, transfer) ? fetching_.find(transfer.id) : fetching_.end();
  if (arrival == fetching_.end() || frame.size() + body_bytes > arrival->left()) {
    return false;
  }
  peer_.feed(*arrival, frame, arrival->left());
  return true;
}

bool Inbox::on_withdraw(Bytes frame) {
  wire::Transfer transfer{};
  if (!wire::take(frame, transfer)) {
    return false;
  }
  const Failure cancelled = Failure::of(FI_ECANCELED, peer_.name(), " cancelled the message");
  if (const auto arrival = fetching_.find(transfer.id); arrival != fetching_.end()) {
    // A receive that was posted for any such message can still get another.
    if (Receive* const receive = arrival->receive; !receive->multi && receive->sequence != 0 && !worker_.is_closing()) {
      arrival->receive = nullptr;
      worker_.receive_outlet().release();
      worker_.mailbox().reopen(worker_, *receive);
    }
    retire(*arrival, cancelled);
    return true;
  }
  worker_.mailbox().find_envelope([&](Envelope& envelope) {
    const bool found = envelope.peer == &peer_ &&
                       (envelope.state == State::announced || envelope.state == State::offered) &&
                       envelope.id == transfer.id;
    if (found) {
      lose(envelope, cancelled, false);
    }
    return found;
  });
  return true;
}

void Inbox::on_want_credit(size_t needed) {
  const auto amount = static_cast<uint32_t>(allowance_.covers(needed) ? 0 : allowance_.widen(worker_.budget(), needed));
  peer_.replies().send({.kind = wire::Kind::credit, .flags = wire::is_reply, .count = amount});
}

bool Inbox::deliver(Envelope& envelope, Receive& receive) {
  Mailbox& mailbox = worker_.mailbox();
  if (worker_.is_closing() && !envelope.claimed) {
    discard(envelope);  // The receive is a shared one, and this worker reports nothing any more.
    return false;
  }
  worker_.receive_outlet().ensure();
  const Summary summary = envelope.summary;
  if (envelope.state == State::announced || envelope.state == State::offered) {
    auto arrival = worker_.arrivals().lease();
    Bulk::Offer offer;
    Bytes stored = envelope.state == State::offered ? envelope.storage.view(sizeof offer) : Bytes();
    const bool offered = wire::take(stored, offer);
    if (!offered || peer_.link()->bulk()->take(offer)) {
      direct(open(*arrival, envelope.tag, summary, envelope.id), receive);
      unfile(envelope);
      get_payload(*arrival.release(), offered ? &offer : nullptr);
      return true;
    }
    const bool claimed = envelope.claimed;
    lose(envelope, Failure::of(FI_ECANCELED, peer_.name(), " cancelled the message"), false);
    if (!claimed) {
      return false;
    }
  }
  if (envelope.state == State::arriving) {
    direct(*eager_, receive);
    eager_->copy.local.scatter(envelope.storage.view(summary.size).first(eager_->arrived));
    eager_->envelope = nullptr;
  } else {
    const size_t place = mailbox.commit(receive, summary.size);
    if (envelope.state == State::stored) {
      receive.buffers.slice(place, summary.size).scatter(envelope.storage.view(summary.size));
    }
    worker_.report_receive(peer_, receive, place, envelope.tag, summary,
                           envelope.state == State::lost ? envelope.failure : Failure());
  }
  unfile(envelope);
  return true;
}

void Inbox::show(const Envelope& envelope, const Notice& notice) {
  worker_.receive_outlet().ensure();
  Completion completion = worker_.describe(peer_, envelope.tag, envelope.summary);
  completion.context = notice.context;
  worker_.receive_outlet().push(completion);
}

void Inbox::discard(Envelope& envelope) {
  if (envelope.state == State::arriving) {
    eager_->envelope = nullptr;
    eager_->copy.local.clear();
  } else if (envelope.state == State::announced || envelope.state == State::offered) {
    send_transfer(wire::Kind::finish, envelope.id, 0);
  }
  unfile(envelope);
}

Envelope& Inbox::file(Envelope& envelope, uint64_t tag, const Summary& summary, State state) {
  envelope.tag = tag;
  envelope.source = peer_.key().identity;
  envelope.summary = summary;
  envelope.peer = &peer_;
  envelope.session = session_;
  envelope.state = state;
  envelope.claimed = false;
  worker_.mailbox().matcher(summary.is_tagged()).add(envelope);
  Budget& budget = worker_.budget();
  budget.add_envelope(injected_bytes(summary));
  announced_count_ += has_payload(state) ? 0 : 1;
  if (++envelope_count_ >= budget.limits().envelopes_of_innocent && budget.is_over_cap()) [[unlikely]] {
    worker_.pause(peer_);
  }
  return envelope;
}

// The credit of a message that is still arriving goes back when it has arrived.
void Inbox::unfile(Envelope& envelope) {
  const Summary summary = envelope.summary;
  if (envelope.state == State::stored && envelope.session == session_) {
    free_credit(summary);
  } else if (envelope.state == State::stored) {
    worker_.budget().take_back(summary.size - injected_bytes(summary));
  }
  announced_count_ -= envelope.state == State::announced || envelope.state == State::offered ? 1 : 0;
  worker_.mailbox().remove(envelope);
  worker_.budget().remove_envelope(injected_bytes(summary));
  if (--envelope_count_ == 0 && peer_.link() == nullptr) {
    worker_.hub()->release(peer_);
  }
  worker_.consider_paused(peer_, envelope_count_);
}

// A message that the application may have seen with a peek has to end in an error, and not just vanish.
void Inbox::lose(Envelope& envelope, Failure failure, bool keep) {
  announced_count_ -= has_payload(envelope.state) ? 0 : 1;
  envelope.state = State::lost;
  envelope.failure = failure;
  if (!keep && !envelope.claimed) {
    unfile(envelope);
  }
}

Arrival& Inbox::open(Arrival& arrival, uint64_t tag, const Summary& summary, uint64_t id) {
  arrival.inbox = this;
  arrival.receive = nullptr;
  arrival.envelope = nullptr;
  arrival.tag = tag;
  arrival.summary = summary;
  arrival.id = id;
  arrival.arrived = 0;
  arrival.copy.local.clear();
  arrival.copy.size = summary.size;
  return arrival;
}

void Inbox::direct(Arrival& arrival, Receive& receive) {
  worker_.receive_outlet().hold();
  arrival.receive = &receive;
  arrival.place = worker_.mailbox().commit(receive, arrival.summary.size);
  arrival.copy.local = receive.buffers.slice(arrival.place, arrival.summary.size);
}

void Inbox::get_payload(Arrival& arrival, const Bulk::Offer* offer) {
  arrival.copy.size = arrival.copy.local.size();
  if (offer == nullptr || arrival.copy.size == 0) {
    fetch(arrival);
    return;
  }
  arrival.copy.offer = *offer;
  if (peer_.link()->bulk()->admit_help(arrival.copy)) {
    send_transfer(wire::Kind::assist, arrival.id, arrival.copy.size,
                  link::bytes_of(Bulk::Offer::of(arrival.copy.local, offer->slot, offer->serial)));
  }
  pulling_.push_back(arrival);
  peer_.mark_busy();
}

void Inbox::fetch(Arrival& arrival) {
  if (!fetching_.insert(arrival).second) {
    peer_.violation("it used one name for two messages");
    pulling_.push_back(arrival);  // From where the end of the session fails it.
    return;
  }
  send_transfer(wire::Kind::fetch, arrival.id, arrival.copy.size);
}

bool Inbox::pump() {
  for (Arrival& arrival : pulling_) {
    const Bulk::Step step = peer_.link()->bulk()->pull(arrival.copy);
    if (step == Bulk::Step::done) {
      finish(arrival);
    } else if (step == Bulk::Step::failed) {
      link::delist<Queued>(arrival);
      fetch(arrival);
    }
    if (step != Bulk::Step::waiting) {
      return true;
    }
  }
  return false;
}

void Inbox::finish(Arrival& arrival) {
  peer_.count_received(arrival.summary.size);
  if (arrival.id != 0) {
    send_transfer(wire::Kind::finish, arrival.id, 0);
  } else if (arrival.envelope != nullptr) {
    arrival.envelope->state = State::stored;
  } else {
    free_credit(arrival.summary);
  }
  if ((arrival.summary.flags & wire::wants_answer) != 0) {
    peer_.replies().acknowledge();
  }
  retire(arrival, {});
}

void Inbox::retire(Arrival& arrival, Failure failure) {
  if (arrival.receive != nullptr) {
    Receive& receive = *arrival.receive;
    worker_.receive_outlet().release();
    if (worker_.is_closing() && worker_.shares_mailbox() && !receive.multi && receive.sequence != 0) {
      worker_.mailbox().reopen(worker_, receive);
    } else {
      worker_.report_receive(peer_, receive, arrival.place, arrival.tag, arrival.summary, failure);
    }
  }
  eager_ = eager_ == &arrival ? nullptr : eager_;
  link::delist<Queued>(arrival);
  static_cast<ById&>(arrival).unlink();
  worker_.arrivals().give(arrival);
}

void Inbox::free_credit(const Summary& summary) {
  if ((summary.flags & wire::injected) == 0 && allowance_.free(summary.size)) [[unlikely]] {
    return_credit();
  }
}

[[gnu::noinline]] void Inbox::return_credit() {
  if (const size_t amount = allowance_.renew(worker_.budget()); amount != 0) {
    peer_.replies().send({.kind = wire::Kind::credit, .count = static_cast<uint32_t>(amount)});
  }
}

void Inbox::send_transfer(wire::Kind kind, uint64_t id, uint64_t size, Bytes rest) {
  peer_.replies().send(link::bytes_of(wire::Transfer{{.kind = kind}, id, size}), rest);
}

void Inbox::on_connected() {
  peer_.replies().send({.kind = wire::Kind::credit, .count = static_cast<uint32_t>(allowance_.open(worker_.budget()))});
}

void Inbox::on_ended(Failure failure, bool orderly) {
  if (eager_ != nullptr) {
    const Summary summary = eager_->summary;
    if (eager_->envelope != nullptr) {
      eager_->envelope->storage.trim();
      lose(*eager_->envelope, failure, !orderly);
    }
    retire(*eager_, failure);
    free_credit(summary);
  }
  while (!fetching_.empty() || !pulling_.empty()) {
    retire(fetching_.empty() ? pulling_.front() : *fetching_.begin(), failure);
  }
  if (announced_count_ != 0) {
    worker_.mailbox().find_envelope([&](Envelope& envelope) {
      if (envelope.peer == &peer_ && (envelope.state == State::announced || envelope.state == State::offered)) {
        lose(envelope, failure, !orderly);
      }
      return announced_count_ == 0;
    });
  }
  allowance_.close(worker_.budget());
  ++session_;
}

bool Inbox::holds_receives() const {
  return (eager_ != nullptr && eager_->receive != nullptr) || !fetching_.empty() || !pulling_.empty();
}

void Inbox::stop_receiving() {
  if (eager_ != nullptr && eager_->receive != nullptr) {
    eager_->copy.local.clear();
  }
  for (Arrival& arrival : fetching_) {
    arrival.copy.local.clear();
  }
  for (Arrival& arrival : pulling_) {
    peer_.link()->bulk()->abort(arrival.copy);
    arrival.copy.local.clear();
  }
}

}  // namespace weft::core
