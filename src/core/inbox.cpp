// How an inbox takes the frames that begin a message, and gives credit for them.
#include "core/inbox.hpp"

#include "core/worker.hpp"

namespace weft::core {

using link::Bulk;
using link::Failure;
using State = Envelope::State;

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
  allowance_.spend(summary.credit());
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

bool Inbox::on_withdraw(Bytes frame) {
  wire::Transfer transfer{};
  if (!wire::take(frame, transfer)) {
    return false;
  }
  const Failure cancelled = Failure::of(FI_ECANCELED, peer_.name(), " cancelled the message");
  if (const auto arrival = fetching_.find(transfer.id); arrival != fetching_.end()) {
    // A receive that was posted for any such message can still get another.
    if (Receive* const receive = arrival->receive;
        receive != nullptr && !receive->multi && receive->sequence != 0 && !worker_.is_closing()) {
      arrival->receive = nullptr;
      worker_.receive_outlet().release();
      worker_.mailbox().reopen(worker_, *receive);
    }
    retire(*arrival, cancelled);
    return true;
  }
  worker_.mailbox().find_envelope([&](Envelope& envelope) {
    const bool found = envelope.peer == &peer_ && envelope.is_with_sender() && envelope.id == transfer.id;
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
  worker_.flow_control().on_demand();
}

bool Inbox::on_surrender(size_t bytes) {
  if (!allowance_.covers(bytes)) {
    return false;
  }
  allowance_.surrender(worker_.budget(), bytes);
  return true;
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
  worker_.flow_control().on_demand();
}

void Inbox::send_transfer(wire::Kind kind, uint64_t id, uint64_t size, Bytes rest) {
  peer_.replies().send(link::bytes_of(wire::Transfer{{.kind = kind}, id, size}), rest);
}

void Inbox::on_connected() {
  peer_.replies().send({.kind = wire::Kind::credit, .count = static_cast<uint32_t>(allowance_.open(worker_.budget()))});
  worker_.flow_control().on_demand();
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
      if (envelope.peer == &peer_ && envelope.is_with_sender()) {
        lose(envelope, failure, !orderly);
      }
      return announced_count_ == 0;
    });
  }
  allowance_.close(worker_.budget());
  ++session_;
}

}  // namespace weft::core
