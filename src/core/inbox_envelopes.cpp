// How an inbox keeps the messages that came before their receives.
#include "core/inbox.hpp"
#include "core/worker.hpp"

namespace weft::core {

using link::Bulk;
using link::Failure;
using State = Envelope::State;

bool Inbox::deliver(Envelope& envelope, Receive& receive) {
  Mailbox& mailbox = worker_.mailbox();
  if (worker_.is_closing() && !envelope.claimed) {
    discard(envelope);  // The receive is a shared one, and this worker reports nothing any more.
    return false;
  }
  worker_.receive_outlet().ensure();
  const Summary summary = envelope.summary;
  if (envelope.is_with_sender()) {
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
  } else if (envelope.is_with_sender()) {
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
  budget.add_envelope(summary.injected_bytes());
  announced_count_ += envelope.has_payload() ? 0 : 1;
  if (++envelope_count_ >= budget.limits().envelopes_of_innocent && budget.is_over_cap()) [[unlikely]] {
    worker_.flow_control().pause(peer_);
  }
  return envelope;
}

// The credit of a message that is still arriving goes back when it has arrived.
void Inbox::unfile(Envelope& envelope) {
  const Summary summary = envelope.summary;
  if (envelope.state == State::stored && envelope.session == session_) {
    free_credit(summary);
  } else if (envelope.state == State::stored) {
    worker_.budget().take_back(summary.credit());
  }
  announced_count_ -= envelope.is_with_sender() ? 1 : 0;
  worker_.mailbox().remove(envelope);
  worker_.budget().remove_envelope(summary.injected_bytes());
  if (--envelope_count_ == 0 && peer_.link() == nullptr) {
    worker_.hub()->release(peer_);
  }
  worker_.flow_control().consider_paused(peer_, envelope_count_);
}

// A message that the application may have seen with a peek has to end in an error, and not just vanish.
void Inbox::lose(Envelope& envelope, Failure failure, bool keep) {
  announced_count_ -= envelope.has_payload() ? 0 : 1;
  envelope.state = State::lost;
  envelope.failure = failure;
  if (!keep && !envelope.claimed) {
    unfile(envelope);
  }
}

}  // namespace weft::core
