#include "core/peer.hpp"

#include "core/worker.hpp"
#include "os/log.hpp"

namespace weft::core {

using link::Failure;

os::Text describe_loss(size_t sends) {
  return os::Text(sends, " completed send", sends == 1 ? "" : "s", " may be lost");
}

Traffic& Traffic::operator+=(const Traffic& other) {
  sent_messages += other.sent_messages;
  sent_bytes += other.sent_bytes;
  received_messages += other.received_messages;
  received_bytes += other.received_bytes;
  one_sided += other.one_sided;
  one_sided_bytes += other.one_sided_bytes;
  return *this;
}

[[gnu::flatten]] bool Peer::on_frame(Bytes frame, size_t body_bytes) {
  try {
    const bool is_message = !frame.empty() && static_cast<wire::Kind>(frame[0]) == wire::Kind::message;
    if (is_message ? !is_between_requests() || !inbox_.on_message(frame, body_bytes) : !dispatch(frame, body_bytes))
        [[unlikely]] {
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
  // Besides answers, the queue holds up to three frames for each announced message.
  if (replies_.queued() > wire::requests_max + 4 * worker_.budget().limits().held_bytes_max / Limits::envelope_bytes) {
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
      return inbox_.on_payload(frame, body_bytes);
    default:
      break;
  }
  if (body_bytes != 0) {
    return false;
  }
  switch (header.kind) {
    case wire::Kind::announce:
      return is_between_requests() && inbox_.on_announce(frame);
    case wire::Kind::withdraw:
      return inbox_.on_withdraw(frame);
    case wire::Kind::fetch:
    case wire::Kind::assist:
    case wire::Kind::finish:
      return worker_.is_closing() || origin_.on_transfer(frame);
    case wire::Kind::acknowledge:
    case wire::Kind::result:
    case wire::Kind::refuse:
      return origin_.on_answer(header, rest);
    case wire::Kind::credit:
    case wire::Kind::recall:
    case wire::Kind::pause:
    case wire::Kind::proceed:
      origin_.on_flow_control(header);
      return true;
    case wire::Kind::want_credit:
      inbox_.on_want_credit(header.count);
      return true;
    case wire::Kind::surrender:
      return inbox_.on_surrender(header.count);
    default:
      return false;
  }
}

bool Peer::on_more(Bytes bytes, size_t body_bytes) {
  Arrival* const arrival = inbox_.unfinished();
  const size_t left = arrival != nullptr ? arrival->left() : target_.left();
  if (left == 0 || bytes.size() + body_bytes > left) {
    return false;
  }
  feed(arrival != nullptr ? static_cast<link::Sink&>(*arrival) : target_, bytes, left);
  return true;
}

[[gnu::noinline]] void Peer::violation(const char* what) { link()->end(Failure::of(FI_EREMOTEIO, what)); }

void Peer::mark_busy() {
  if (!static_cast<Hook<Busy>&>(*this).is_linked()) {
    worker_.mark_busy(*this);
  }
}

bool Peer::pump() {
  if (link() == nullptr || link()->state() == link::Link::State::ended) {
    return false;
  }
  bool worked = inbox_.is_busy() && inbox_.pump();
  worked |= replies_.is_busy() && replies_.pump();
  worked |= origin_.is_busy() && !said_goodbye_ && origin_.pump();
  if (wants_goodbye_ && !replies_.is_busy() && !origin_.has_backlog()) [[unlikely]] {
    wants_goodbye_ = false;
    said_goodbye_ = true;
    link()->close(worker_.is_exiting() ? link::Farewell::exited : link::Farewell::closed);
  }
  return worked;
}

void Peer::hang_up() {
  if (link() != nullptr && !said_goodbye_) {
    wants_goodbye_ = true;
    mark_busy();
  }
}

void Peer::on_connected(Bytes data) {
  path_ = link()->path();
  has_warned_ = false;
  inbox_.on_connected();
  mark_busy();
  worker_.on_connected(*this, data);
}

// The user hears once of each peer, and not of one that merely left when nothing was expected of it.
void Peer::log_failure(const link::Ending& ending, const Outcome& outcome) {
  const auto is_felt = [&] {
    return ending.failure.code == FI_ETIMEDOUT || ending.lost_input || outcome.lost_sends != 0 || !origin_.is_idle() ||
           inbox_.expects_payload() || (outcome.sends_no_more && worker_.mailbox().awaits(key().identity));
  };
  os::Severity severity = worker_.is_leaving() || has_failed() ? os::Severity::information : os::Severity::warning;
  if (worker_.config().link.warns && !worker_.is_leaving() && !has_warned_ && is_felt()) {
    has_warned_ = true;
    severity = os::Severity::alert;
  }
  os::log(severity, Failure::explain(ending.failure.detail),
          outcome.lost_sends != 0 ? os::Text("; ", describe_loss(outcome.lost_sends)) : os::Text());
}

bool Peer::on_ended(const link::Ending& ending) {
  const Failure failure = ending.failure;
  const bool orderly = !failure;
  const bool by_own_wish = is_hanging_up();
  const Failure cause = !orderly      ? failure
                        : by_own_wish ? Failure::plain(FI_ECANCELED)
                                      : Failure::of(FI_ECONNRESET, name(), " has closed its endpoint");
  // A host and port that nobody has answered at may still get its server. And a stranger that only a receive has asked
  // about may be silent because it is behind NAT.
  const bool sends_no_more =
      failure && (path_ || is_severed() ||
                  (has_secret() && (is_named() || origin_.has_backlog() || failure.code == FI_ECONNREFUSED)));
  const Outcome outcome{.path = std::exchange(path_, std::nullopt),
                        .lost_sends = orderly || has_closed() ? 0 : ending.unconfirmed.sends + origin_.count_injects(),
                        .sends_no_more = sends_no_more,
                        .errors_before = worker_.errors()};
  if (failure) {
    log_failure(ending, outcome);  // First, since the application may end the process as soon as it sees an error.
  }
  for (size_t send = 0; send < ending.unconfirmed.unwatched; ++send) {
    worker_.report_lost_send(cause);
  }
  origin_.on_ended(cause, orderly);
  inbox_.on_ended(cause, orderly);
  target_.on_ended();
  replies_.clear();
  wants_goodbye_ = said_goodbye_ = false;
  link::delist<Busy>(*this);
  link::delist<Paused>(*this);
  worker_.on_ended(*this, ending, outcome);
  traffic_ = {};
  return outcome.lost_sends != 0;
}

void Peer::take_over(Contact& other) {
  origin_.take_over(static_cast<Peer&>(other).origin_);
  worker_.on_taken_over(static_cast<Peer&>(other), *this);
  mark_busy();
}

}  // namespace weft::core
