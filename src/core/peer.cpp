#include "core/peer.hpp"

#include "os/log.hpp"

namespace weft::core {

using link::Failure;
using link::SessionState;

os::Text describe_loss(size_t sends) {
  return os::Text(sends, " completed send", sends == 1 ? "" : "s", " may be lost");
}

Peer::Peer(Supervisor& supervisor, link::PeerKey key, const Shared& shared)
    : Channel(supervisor, key, shared.worker.busy_channels()),
      replies_(*this, shared.worker.spares().replies, shared.worker.regions(), shared.completions),
      flow_(shared.flow_control, *this),
      transmit_(*this, replies_, shared.operations, shared.config),
      receiver_(*this, replies_, flow_,
                {shared.queues, shared.completions, shared.routes, shared.config, shared.worker.spares().messages,
                 shared.sessions}),
      target_(*this, replies_, shared.worker.regions(), shared.completions, shared.routes, shared.config),
      shared_(shared) {}

[[gnu::flatten]] bool Peer::on_frame(Bytes frame, size_t body_bytes) {
  CompletionSink& sink = shared_.completions.receives();
  const auto push = [&](const Completion& entry) { return sink.try_push(entry); };
  return (wire::is_message(frame) && body_bytes == 0 && is_between_requests() &&
          receiver_.reports_only_to(sink.queue().get()) && receiver_.try_deliver(frame, push)) ||
         take_frame(frame, body_bytes);
}

[[gnu::noinline, gnu::flatten]] bool Peer::take_frame(Bytes frame, size_t body_bytes) {
  try {
    if (wire::is_message(frame) ? !is_between_requests() || !receiver_.on_message(frame, body_bytes)
                                : !dispatch(frame, body_bytes)) [[unlikely]] {
      violation("it sent a frame that breaks the protocol");
    }
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

[[gnu::noinline]] bool Peer::dispatch(Bytes frame, size_t body_bytes) {
  wire::Header header{};
  Bytes rest = frame;
  if (!wire::take(rest, header)) [[unlikely]] {
    return false;
  }
  // Besides answers, the queue holds up to three frames for each rendezvous.
  if (replies_.queued() > wire::requests_max + 4 * shared_.config.limits.held_bytes_max / Limits::envelope_bytes) {
    return false;
  }
  switch (header.kind) {
    case wire::Kind::write:
    case wire::Kind::read:
    case wire::Kind::atomic:
      return is_between_requests() && target_.on_access(frame, body_bytes);
    case wire::Kind::more:
      return on_more(rest, body_bytes);
    case wire::Kind::payload:
      return receiver_.rendezvous().on_payload(frame, body_bytes);
    case wire::Kind::result:
      return transmit_.answers().on_answer(header, rest, body_bytes);
    default:
      break;
  }
  if (body_bytes != 0) {
    return false;
  }
  switch (header.kind) {
    case wire::Kind::request_to_send:
      return is_between_requests() && receiver_.on_request_to_send(frame);
    case wire::Kind::withdraw:
      return receiver_.on_withdraw(frame);
    case wire::Kind::clear_to_send:
    case wire::Kind::assist:
    case wire::Kind::finish:
      return shared_.completions.is_closed() || transmit_.rendezvous().on_frame(frame);
    case wire::Kind::acknowledge:
    case wire::Kind::refuse:
      return transmit_.answers().on_answer(header, rest, 0);
    case wire::Kind::credit:
    case wire::Kind::recall:
    case wire::Kind::pause:
    case wire::Kind::proceed:
      transmit_.on_flow_control(header);
      return true;
    case wire::Kind::send_rest:
      return transmit_.on_send_rest(frame);
    case wire::Kind::want_credit:
      flow_.on_want_credit(header.count);
      return true;
    case wire::Kind::surrender:
      return flow_.on_surrender(header.count);
    default:
      return false;
  }
}

bool Peer::on_more(Bytes bytes, size_t body_bytes) {
  IncomingMessage* const message = receiver_.unfinished();
  const size_t left = message != nullptr ? message->left() : target_.left();
  if (left == 0 || bytes.size() + body_bytes > left) {
    return false;
  }
  feed(message != nullptr ? static_cast<link::Sink&>(*message) : target_, bytes, left);
  return true;
}

bool Peer::pump() {
  if (link() == nullptr || link()->state() == link::Link::State::ended) {
    return false;
  }
  bool worked = receiver_.rendezvous().is_busy() && receiver_.rendezvous().pump();
  worked |= target_.is_busy() && target_.pump();
  worked |= replies_.is_busy() && replies_.pump();
  worked |= transmit_.is_busy() && can_write() && transmit_.pump();
  if (owes_farewell() && !replies_.is_busy() && !transmit_.has_backlog() && !transmit_.answers().has_offered_write())
      [[unlikely]] {
    say_farewell(shared_.sessions.farewell() == link::Farewell::exited ? link::Farewell::exited
                                                                       : link::Farewell::closed);
  }
  return worked;
}

void Peer::leave() {
  replies_.take_back_loans();
  hang_up();
  if (owes_farewell()) {
    mark_busy();
  }
}

void Peer::on_connected(Bytes data) {
  has_warned_ = false;
  flow_.open();
  mark_busy();
  shared_.owner.on_connected(*this, data);
}

bool Peer::on_ended(const link::Ending& ending) {
  Completions& completions = shared_.completions;
  const Failure failure = ending.failure;
  const bool orderly = !failure;
  const bool by_own_wish = ending.from == SessionState::closing || ending.from == SessionState::closing_resuming;
  const Failure cause = !orderly      ? failure
                        : by_own_wish ? Failure::plain(FI_ECANCELED)
                                      : Failure::of(FI_ECONNRESET, name(), " has closed its endpoint");
  const size_t lost_sends = orderly || state() == SessionState::closed
                                ? 0
                                : ending.unconfirmed.sends + transmit_.count(&Operation::is_inject);
  const bool fails_receives = sends_no_more(ending) && !completions.is_closed();
  const uint64_t errors_before = completions.errors();
  // Log the failure and note the loss before any error entry is pushed. Another thread may read that entry at once, and
  // end the process.
  if (failure) {
    log_failure(ending, lost_sends);
  }
  if (lost_sends != 0) {
    completions.note_loss({lost_sends, failure});
  }
  for (size_t send = 0; send < ending.unconfirmed.unwatched && completions.sends().queue(); ++send) {
    completions.report_lost_send(cause);
  }
  transmit_.on_ended(cause, orderly);
  receiver_.on_ended(cause, orderly);
  flow_.close();
  target_.on_ended();
  replies_.clear();
  link::delist<Busy>(*this);
  if (fails_receives) {
    shared_.queues.fail_receives(completions, key().identity, failure);
  }
  shared_.owner.on_ended(*this, ending);
  traffic = {};

  // Two live endpoints may each be waiting for the other on account of a lost message. So if no operation has failed
  // with the loss, it gets an entry of its own. A connected endpoint has FI_SHUTDOWN instead.
  const bool is_unheard = completions.errors() == errors_before && !shared_.sessions.farewell();
  if (is_unheard && lost_sends != 0 && !ending.counts_as_dead) {
    completions.report_lost_send(failure);
  } else if (is_unheard && ending.lost_input) {
    completions.report_lost_input(failure);
  }
  losses.is_unreported = completions.errors() == errors_before && (losses.is_unreported || lost_sends != 0);
  return lost_sends != 0;
}

void Peer::on_peer_told() {
  if (std::exchange(losses.is_unreported, false)) {
    shared_.completions.report_lost_send(losses.cause);
  }
}

// Whether the peer will send nothing more, so that receives directed at it must fail. Two failed dials do not prove
// that. A server may yet start at a host and port where nobody has answered. And a silent peer that was dialled only
// for a posted receive may be behind NAT, and may yet dial this side.
bool Peer::sends_no_more(const link::Ending& ending) const {
  return ending.failure &&
         (ending.path || has_loss() ||
          (has_secret() && (is_named() || transmit_.has_backlog() || ending.failure.code == FI_ECONNREFUSED)));
}

// Prints one alert for each lost peer, and only if it timed out or work was affected. Other failures go to the log.
void Peer::log_failure(const link::Ending& ending, size_t lost_sends) {
  const auto is_felt = [&] {
    return ending.failure.code == FI_ETIMEDOUT || ending.lost_input || lost_sends != 0 || !transmit_.is_idle() ||
           receiver_.expects_payload() || (sends_no_more(ending) && shared_.queues.awaits(key().identity));
  };
  const bool is_leaving = shared_.completions.is_leaving();
  const bool is_first = ending.path || ending.from == SessionState::idle || ending.from == SessionState::connecting;
  os::Severity severity = is_first && !is_leaving ? os::Severity::warning : os::Severity::information;
  if (shared_.config.link.warns && !is_leaving && !has_warned_ && is_felt()) {
    has_warned_ = true;
    severity = os::Severity::job_alert;
  }
  os::log(severity, Failure::explain(ending.failure.detail),
          lost_sends != 0 ? os::Text("; ", describe_loss(lost_sends)) : os::Text());
}

void Peer::take_over(Session& other) {
  auto& old = static_cast<Peer&>(other);
  transmit_.take_over(old.transmit_);
  shared_.owner.on_taken_over(old, *this);
  mark_busy();
}

}  // namespace weft::core
