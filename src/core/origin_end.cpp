// How an origin's operations end: by the peer's answer, by cancellation, or with the session.
#include "core/origin.hpp"
#include "core/worker.hpp"

namespace weft::core {
namespace {

using link::Failure;
using Stage = Operation::Stage;

// While the peer's budget is spent, asking again for each message would add a round trip to each.
constexpr int announces_between_asks = 64;
constexpr size_t detailed_entries_max = 64;

[[gnu::noinline]] Failure failure_of(wire::Refusal refusal, const Operation& operation, const Peer& peer) {
  // Only so many different sentences are kept, and those of a long run of errors must last until they are read.
  const auto& queue = peer.worker().send_outlet().queue();
  const bool is_detailed = !queue || queue->size() < detailed_entries_max;
  const auto because = [&](int code, const char* reason) {
    os::Text text(peer.name(), " refused ", is_detailed ? os::Text(operation.size, " bytes") : os::Text("an access"));
    if (is_detailed && operation.segment_count == 1) {
      text << " at address 0x" << os::Hex{operation.segments[0].address};
    }
    return Failure::of(code, text, ": ", reason);
  };
  switch (refusal) {
    case wire::Refusal::no_such_key:
      return because(FI_EKEYREJECTED, "no region has that key; the key is wrong, or the region was closed");
    case wire::Refusal::out_of_bounds:
      return because(FI_EINVAL, "the range is out of the region's bounds");
    case wire::Refusal::no_access:
      return because(FI_EACCES, "the region was not registered with that access right");
    case wire::Refusal::wrong_auth_key:
      return because(FI_EACCES, "the region has another authorization key than the endpoint, so access is denied");
    case wire::Refusal::unmapped:
      return because(FI_EFAULT, "a page there is not mapped, or is protected");
    default:
      return because(FI_EINVAL, "an operand straddles two parts of the region");
  }
}

}  // namespace

[[gnu::noinline]] void Origin::retire_announcement(Operation& operation) {
  if (operation.offer && peer_.link() != nullptr) {
    peer_.link()->bulk()->retire(*operation.offer);
  }
  static_cast<ById&>(operation).unlink();
}

[[gnu::noinline, gnu::flatten]] void Origin::end(Operation& operation, Failure failure) {
  if (operation.stage <= Stage::awaiting_answer) {
    --pending_;
  }
  if (operation.stage == Stage::awaiting_answer) {
    --awaited_;
    slow_reads_ -= operation.is_slow_read() ? 1 : 0;
  }
  if (operation.stage > Stage::awaiting_answer) {
    retire_announcement(operation);
  }
  link::delist<Queued>(operation);
  worker_.send_outlet().release();
  if (std::exchange(operation.is_disowned, false)) [[unlikely]] {
    operation.kept.reset();
  } else {
    worker_.report_request(operation.kind, operation.notice, operation.tag, operation.size, failure);
  }
  worker_.operations().give(operation);
}

[[gnu::flatten]] bool Origin::on_answer(const wire::Header& header, Bytes bytes) {
  const auto is_answerable = [&] {
    return !awaiting_.empty() &&
           (awaiting_.front().lent_until == 0 || peer_.link()->has_returned(awaiting_.front().lent_until));
  };
  for (uint32_t count = 0; count < header.count; ++count) {
    if (!is_answerable() || awaiting_.front().has_result()) {
      return false;
    }
    end(awaiting_.front(), {});
  }
  if (header.kind == wire::Kind::acknowledge) {
    return true;
  }
  if (!is_answerable()) {
    return false;
  }
  Operation& operation = awaiting_.front();
  if (header.kind == wire::Kind::refuse) {
    end(operation, failure_of(static_cast<wire::Refusal>(header.detail), operation, peer_));
    return true;
  }
  const size_t left = operation.size - operation.answered;
  if (!operation.has_result() || bytes.size() > left) {
    return false;
  }
  const Room to = operation.result.at(operation.answered);
  if (bytes.size() > to.size()) [[unlikely]] {
    absorb(bytes);
  } else {
    link::copy_bytes(to.data(), bytes.data(), bytes.size());
    advance(bytes.size());
  }
  return true;
}

void Origin::advance(size_t bytes) {
  Operation& operation = awaiting_.front();
  operation.answered += bytes;
  if (operation.answered == operation.size) {
    end(operation, {});
  }
}

bool Origin::on_transfer(Bytes frame) {
  wire::Transfer transfer{};
  if (!wire::take(frame, transfer)) {
    return false;
  }
  const auto found = announced_.find(transfer.id);
  if (found == announced_.end()) {
    return transfer.id <= last_id_;  // It was withdrawn while this frame was on its way.
  }
  Operation& operation = *found;
  if (transfer.header.kind == wire::Kind::finish) {
    if (!peer_.link()->has_returned(operation.lent_until)) {
      return false;
    }
    end(operation, {});
    return true;
  }
  const bool assists = transfer.header.kind == wire::Kind::assist;
  if (transfer.size > operation.size || operation.sent != 0 ||
      (assists && (!operation.offer || !wire::take(frame, operation.destination)))) {
    return false;
  }
  if (assists) {
    operation.destination.slot = operation.offer->slot;
  }
  operation.stage = Stage::copying;
  operation.to_send = transfer.size;
  link::delist<Queued>(operation);
  (assists ? pushing_ : streaming_).push_back(operation);
  peer_.mark_busy();
  return true;
}

void Origin::on_flow_control(const wire::Header& header) {
  if (header.kind == wire::Kind::recall) {
    on_recall(header.count);
    return;
  }
  if (header.kind != wire::Kind::credit) {
    paused_ = header.kind == wire::Kind::pause;
    return;
  }
  credit_ += header.count;
  announces_until_asking_ = 0;
  if ((header.flags & wire::is_reply) != 0) {
    asked_for_credit_ = false;
    announces_until_asking_ = !backlog_.empty() && backlog_.front().size > credit_ ? announces_between_asks : 0;
  }
}

// A sender with a backlog is not quiet after all, and may be counting on its credit.
void Origin::on_recall(size_t share) {
  const size_t surplus = backlog_.empty() ? std::min<size_t>(credit_ - std::min(credit_, share), UINT32_MAX) : 0;
  credit_ -= surplus;
  peer_.replies().send({.kind = wire::Kind::surrender, .count = static_cast<uint32_t>(surplus)});
}

bool Origin::withdraw(Operation& operation) {
  if (operation.stage != Stage::awaiting_match ||
      (operation.offer && !peer_.link()->bulk()->withdraw(*operation.offer))) {
    return false;
  }
  peer_.replies().send(link::bytes_of(wire::Transfer{{.kind = wire::Kind::withdraw}, operation.id}));
  end(operation, Failure::plain(FI_ECANCELED));
  return true;
}

void Origin::withdraw_all() {
  for (auto next = announced_.begin(); next != announced_.end();) {
    withdraw(*next++);
  }
}

bool Origin::cancel(const void* context) {
  for (Operation& operation : announced_) {
    if (operation.notice.context == context && withdraw(operation)) {
      return true;
    }
  }
  for (Operation& operation : backlog_) {
    if (operation.notice.context == context && operation.stage == Stage::queued && !operation.is_disowned) {
      end(operation, Failure::plain(FI_ECANCELED));
      return true;
    }
  }
  return false;
}

size_t Origin::count_injects() const {
  size_t count = 0;
  for_each([&](const Operation& operation) { count += operation.is_inject() ? 1 : 0; });
  return count;
}

void Origin::on_ended(Failure failure, bool orderly) {
  while (!announced_.empty()) {
    end(*announced_.begin(), failure);
  }
  for (auto* list : {&awaiting_, &backlog_}) {
    while (!list->empty()) {
      // An inject that a closing peer has no use for fares as one that was a moment earlier.
      Operation& operation = list->front();
      end(operation, orderly && operation.is_message() && operation.is_inject() ? Failure() : failure);
    }
  }
  credit_ = 0;
  announces_until_asking_ = 0;
  paused_ = asked_for_credit_ = false;
}

void Origin::take_over(Origin& other) {
  backlog_.splice(backlog_.end(), other.backlog_);
  pending_ += std::exchange(other.pending_, 0);
}

bool Origin::needs_buffers() const {
  bool found = false;
  for_each([&](const Operation& operation) { found = found || operation.needs_buffers(); });
  return found;
}

// A large write in front of a small operation is kept too, since the small one may be the flag that says it has
// arrived.
void Origin::cancel_large() {
  bool is_followed = false;
  for (auto behind = backlog_.end(); behind != backlog_.begin();) {
    Operation& operation = *std::prev(behind);
    if (operation.stage == Stage::queued && !operation.is_small() &&
        !(is_followed && operation.kind == Request::Kind::write)) {
      end(operation, Failure::plain(FI_ECANCELED));
    } else {
      is_followed = true;
      --behind;
    }
  }
}

void Origin::drop_results() {
  for (auto* list : {&awaiting_, &backlog_}) {
    for (Operation& operation : *list) {
      operation.result.clear();
    }
  }
}

void Origin::wind_down() {
  cancel_large();
  drop_results();
  streaming_.clear();
  pushing_.clear();
}

bool Origin::abandon() {
  bool has_memory = peer_.link() == nullptr || peer_.link()->return_loans();
  const auto disown = [](Operation& operation) { operation.is_disowned = true; };
  std::for_each(announced_.begin(), announced_.end(), disown);
  std::for_each(awaiting_.begin(), awaiting_.end(), disown);
  std::for_each(backlog_.begin(), backlog_.end(), disown);
  withdraw_all();
  cancel_large();
  drop_results();
  const auto keep = [&](Operation& operation) { has_memory = has_memory && keep_payload(operation); };
  std::for_each(announced_.begin(), announced_.end(), keep);
  std::for_each(backlog_.begin(), backlog_.end(), keep);
  return has_memory;
}

bool Origin::keep_payload(Operation& operation) {
  if (operation.is_small() || operation.kept) {
    return true;
  }
  operation.kept.reset(new (std::nothrow) std::byte[operation.size]);
  if (!operation.kept) {
    return false;
  }
  operation.payload.gather(operation.sent, Room(operation.kept.get(), operation.size).subspan(operation.sent));
  operation.payload.clear();
  operation.payload.append(operation.kept.get(), operation.size);
  if (operation.offer) {
    peer_.link()->bulk()->revoke(*operation.offer);
  }
  return true;
}

}  // namespace weft::core
