#include "core/transmit/transmit_queue.hpp"

#include <functional>

#include "core/rma/initiator.hpp"

namespace weft::core {
namespace {

static_assert(wire::atomic_bytes_max <= wire::inject_bytes_max, "the operands of an atomic are always copied");

using Kind = Request::Kind;
using Stage = Operation::Stage;

constexpr uint64_t needs_answer = FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;
// A message of up to this size is usually one frame on every path.
constexpr size_t one_frame_bytes = size_t{16} << 10;
// Bounds the time of one poll.
constexpr int frames_a_pump = 256;

uint8_t message_flags(Kind kind, uint64_t flags) {
  return (kind == Kind::tagged ? wire::tagged : 0) | ((flags & FI_REMOTE_CQ_DATA) != 0 ? wire::has_data : 0);
}

// A short payload takes less of the receiver's memory than its envelope, which credit does not cover either.
bool needs_no_credit(uint64_t flags, size_t size) { return (flags & FI_INJECT) != 0 || size <= link::short_bytes_max; }

Room gather(const iovec& part, Room to) {
  link::copy_bytes(to.data(), static_cast<const std::byte*>(part.iov_base), part.iov_len);
  return to.subspan(part.iov_len);
}

Room gather(std::span<const iovec> parts, Room to) {
  if (parts.size() == 1) [[likely]] {
    return gather(parts[0], to);
  }
  for (const iovec& part : parts) {
    to = gather(part, to);
  }
  return to;
}

uintptr_t origin_of(std::span<const iovec> parts, size_t header_bytes) {
  return (parts.empty() ? 0 : reinterpret_cast<uintptr_t>(parts[0].iov_base)) - header_bytes;
}

}  // namespace

TransmitQueue::TransmitQueue(Channel& channel, ReplyQueue& replies, Operations& operations, const Config& config)
    : channel_(channel),
      completions_(operations.completions()),
      direct_bytes_max_(std::min(one_frame_bytes, config.eager_bytes_max)),
      answers_(channel, operations),
      rendezvous_(channel, replies, operations),
      replies_(replies),
      operations_(operations),
      config_(config) {}

bool TransmitQueue::try_send(const Request& request) {
  link::Link* const link = channel_.link();
  const bool injected = needs_no_credit(request.flags, request.size);
  if (request.size > direct_bytes_max_ || request.packer != nullptr ||
      (request.flags & (needs_answer | FI_MATCH_COMPLETE | FI_FENCE)) != 0 || link == nullptr ||
      holds_messages_back() || (!injected && !credit_.covers(request.size))) {
    return false;
  }
  Completions& completions = completions_;
  completions.sends().ensure();
  const size_t bytes = sizeof(wire::Message) + request.size;
  const Room room = link->reserve(bytes, origin_of(request.local, sizeof(wire::Message)));
  if (room.size() != bytes) [[unlikely]] {
    return false;
  }
  const wire::Header header{
      .kind = wire::Kind::message,
      .flags = static_cast<uint8_t>(message_flags(request.kind, request.flags) | (injected ? wire::injected : 0)),
      .count = static_cast<uint32_t>(request.size)};
  // Field by field: reading back a structure just built on the stack would wait for the last frame's cache line.
  gather(request.local, wire::put(wire::put(wire::put(room, header), request.tag), request.data));
  link->commit(bytes, {.stake = stake_of_send(request.completion), .more = (request.flags & FI_MORE) != 0});
  credit_.spend(injected ? 0 : request.size);
  channel_.traffic.count_sent(request.size);
  if (completions.has_listener(request.completion)) {
    completions.report_transmit(request.kind, request.completion, request.tag, request.size, {});
  }
  return true;
}

[[gnu::noinline, gnu::flatten]] bool TransmitQueue::try_access(const Request& request) {
  if (request.size > wire::inject_bytes_max || (request.flags & FI_FENCE) != 0 || !channel_.can_write() ||
      has_backlog() || answers_.has_slow() || answers_.size() >= std::min(config_.queue_size, wire::requests_max)) {
    return false;
  }
  link::Link& link = *channel_.link();
  auto operation = operations_.prepare();
  const size_t bytes = sizeof(wire::Access) + request.remote.size_bytes() + payload_bytes(request);
  const Room room = link.reserve(bytes, 0);
  if (room.empty()) [[unlikely]] {
    return false;
  }
  const Room rest = put_access(room, request, request.remote);
  if (!rest.empty()) {
    gather(request.compare, gather(request.local, rest));
  }
  link.commit(bytes, {.stake = request.kind == Kind::read ? link::Stake::none : link::Stake::owed,
                      .more = (request.flags & FI_MORE) != 0});
  // The accounting comes after the commit, so that it does not delay the frame.
  operations_.accept(*operation, request);
  answers_.add(*operation.release());
  channel_.traffic.count_one_sided(request.size);
  return true;
}

bool TransmitQueue::has_room(const Request& request) const {
  return (request.flags & FI_TRIGGER) != 0 ||
         (pending() < config_.queue_size && !(is_paused() && request.is_message()));
}

void TransmitQueue::queue(const Request& request) {
  auto operation = operations_.prepare();
  const bool is_copied = request.kind != Kind::read && request.size <= wire::inject_bytes_max;
  const Room copy = operation->storage.prepare(is_copied ? payload_bytes(request) : 0);
  operations_.accept(*operation, request);
  if (is_copied) {
    gather(request.compare, gather(request.local, copy));
    operation->payload.append(copy.data(), copy.size());
  } else if (request.kind != Kind::read) {
    operation->payload.assign(request.local);
  }
  operation->to_send = request.packer != nullptr ? request.size : operation->payload.size();
  backlog_.push_back(*operation.release());
  ++backlog_size_;
}

bool TransmitQueue::pump() {
  bool worked = pump_backlog();
  if (rendezvous_.is_busy()) {
    worked |= rendezvous_.pump();
  }
  return worked;
}

bool TransmitQueue::pump_backlog() {
  assert(channel_.can_write() && backlog_.empty() == (backlog_size_ == 0));
  int frames = 0;
  for (; frames < frames_a_pump && !backlog_.empty(); ++frames) {
    Operation& operation = backlog_.front();
    const bool wrote =
        operation.stage == Stage::queued
            ? may_start(operation) && (operation.is_message() ? start_message(operation) : start_access(operation))
            : operation.emit(*channel_.link(), link::bytes_of(wire::Header{.kind = wire::Kind::more}));
    if (!wrote) {
      break;
    }
    if (operation.stage != Stage::sending || operation.sent != operation.to_send) {
      continue;
    }
    if (operation.wants_answer) {
      backlog_.pop_front();
      --backlog_size_;
      answers_.add(operation);
    } else {
      end_queued(operation, {});
    }
  }
  return frames != 0;
}

bool TransmitQueue::may_start(const Operation& operation) const {
  if (answers_.has_offered_write()) {
    return false;
  }
  if (channel_.is_hanging_up()) {
    return true;
  }
  if ((operation.flags & FI_FENCE) != 0 && (answers_.size() != 0 || !rendezvous_.empty())) {
    return false;
  }
  if (operation.is_message()) {
    return !is_paused() && !(answers_.has_slow() && config_.keep_sends_behind_reads);
  }
  // Slow reads are carried out in turn. Anything else takes effect when it arrives, and so could overtake one.
  const bool would_overtake = answers_.has_slow() && !operation.is_slow_read();
  return !(would_overtake && config_.keep_reads_in_order) && answers_.size() < wire::requests_max;
}

// Up to these sizes, the round trip of a rendezvous would cost more than the copy that it might save.
size_t TransmitQueue::eager_bytes_max(const Operation& operation) const {
  constexpr size_t copied_twice_bytes = size_t{128} << 10;
  link::Link& link = *channel_.link();
  const bool is_copied_once = link.bulk() == nullptr || (link.bulk()->works() && operation.packer == nullptr);
  return std::min(config_.eager_bytes_max, link.path() == link::Path::tcp ? tcp_eager_bytes
                                           : is_copied_once               ? local_eager_bytes
                                                                          : copied_twice_bytes);
}

bool TransmitQueue::start_message(Operation& operation) {
  wire::Message message{
      {wire::Kind::message, message_flags(operation.kind, operation.flags)}, operation.tag, operation.data};
  // A session that is ending has only small messages left, and cannot wait for credit or a match.
  const bool is_ending = channel_.is_hanging_up();
  const bool injected = needs_no_credit(operation.flags, operation.size) || is_ending;
  assert(!injected || operation.is_small());
  if (!is_ending &&
      ((operation.flags & FI_MATCH_COMPLETE) != 0 || (!injected && operation.size > eager_bytes_max(operation)))) {
    return start_rendezvous(operation, message);
  }
  if (!injected && !credit_.covers(operation.size)) {
    message.header.flags |= wire::deferred;
    const SendCredit::Shortage shortage = credit_.on_shortage();
    if (shortage == SendCredit::Shortage::ask) {
      replies_.send({.kind = wire::Kind::want_credit, .count = static_cast<uint32_t>(operation.size)});
    } else if (shortage == SendCredit::Shortage::rendezvous && start_rendezvous(operation, message)) {
      credit_.on_rendezvous_instead();
      operations_.defer(operation);
      return true;
    }
    return false;
  }
  operation.wants_answer = (operation.flags & needs_answer) != 0 || channel_.link()->borrows(operation.payload.size());
  message.header.flags |= (injected ? wire::injected : 0) | (operation.wants_answer ? wire::wants_answer : 0);
  message.header.count = static_cast<uint32_t>(operation.size);
  if (!operation.emit(*channel_.link(), link::bytes_of(message))) {
    return false;
  }
  credit_.spend(injected ? 0 : operation.size);
  channel_.traffic.count_sent(operation.size);
  return true;
}

bool TransmitQueue::start_rendezvous(Operation& operation, const wire::Message& message) {
  const bool began = rendezvous_.begin(operation, message);
  backlog_size_ -= began ? 1 : 0;
  return began;
}

bool TransmitQueue::start_access(Operation& operation) {
  link::Link& link = *channel_.link();
  std::array<std::byte, sizeof(wire::Access) + sizeof operation.segments + sizeof(link::Bulk::Offer)> header;
  const bool is_read = operation.kind == Kind::read;
  if (link.bulk() != nullptr && !channel_.is_hanging_up() && operation.size > wire::prompt_read_bytes_max) {
    if (link.reserve(header.size(), 0).empty()) {
      return false;
    }
    operation.is_timed = answers_.size() == 0;
    operation.offer =
        link.bulk()->begin_access(is_read ? operation.result : operation.payload, is_read, operation.is_timed);
  }
  Room rest = put_access(header, operation, std::span(operation.segments).first(operation.segment_count),
                         operation.offer ? wire::offered : 0);
  if (operation.offer) {
    rest = wire::put(rest, *operation.offer);
    operation.to_send = 0;
  }
  operation.wants_answer = true;
  if (!operation.emit(link, Bytes(header).first(header.size() - rest.size()))) {
    assert(!operation.offer);
    return false;
  }
  channel_.traffic.count_one_sided(operation.size);
  return true;
}

bool TransmitQueue::on_send_rest(Bytes frame) {
  wire::Transfer transfer{};
  if (!wire::take(frame, transfer) || !answers_.has_offered_write() || transfer.size >= answers_.back().size) {
    return false;
  }
  Operation& operation = answers_.take_offered_write();
  operation.stage = Stage::sending;
  operation.to_send = operation.size;
  operation.sent = transfer.size;
  backlog_.push_front(operation);
  ++backlog_size_;
  channel_.mark_busy();
  return true;
}

void TransmitQueue::end_queued(Operation& operation, link::Failure failure) {
  assert(backlog_size_ != 0 && operation.stage <= Stage::sending);
  --backlog_size_;
  operations_.end(operation, failure);
}

void TransmitQueue::on_flow_control(const wire::Header& header) {
  if (header.kind == wire::Kind::credit) {
    credit_.on_credit(header, has_backlog() ? backlog_.front().size : 0);
  } else if (header.kind == wire::Kind::recall) {
    // A sender with a backlog is not quiet after all, and may be counting on its credit.
    replies_.send({.kind = wire::Kind::surrender, .count = has_backlog() ? 0 : credit_.surrender(header.count)});
  } else {
    credit_.set_paused(header.kind == wire::Kind::pause);
  }
}

bool TransmitQueue::cancel(const void* context) {
  if (rendezvous_.cancel(context)) {
    return true;
  }
  for (Operation& operation : backlog_) {
    if (operation.completion.context == context && operation.stage == Stage::queued && !operation.is_disowned) {
      end_queued(operation, link::Failure::plain(FI_ECANCELED));
      return true;
    }
  }
  return false;
}

void TransmitQueue::on_ended(link::Failure failure, bool orderly) {
  // A queued inject is dropped without an error if the peer has closed in good order. Had it left a moment earlier, the
  // peer would have dropped it without an error too.
  const auto outcome_of = [&](const Operation& operation) {
    return orderly && operation.is_message() && operation.is_inject() ? link::Failure() : failure;
  };
  rendezvous_.fail_all(failure);
  while (answers_.size() != 0) {
    answers_.end_front(outcome_of(answers_.front()));
  }
  while (has_backlog()) {
    end_queued(backlog_.front(), outcome_of(backlog_.front()));
  }
  credit_ = {};
}

void TransmitQueue::take_over(TransmitQueue& other) {
  assert(other.answers_.size() == 0 && other.rendezvous_.empty());
  backlog_.splice(backlog_.end(), other.backlog_);
  backlog_size_ += std::exchange(other.backlog_size_, 0);
}

size_t TransmitQueue::count(bool (Operation::*is_counted)() const) {
  size_t count = 0;
  for_each([&](const Operation& operation) { count += (operation.*is_counted)() ? 1 : 0; });
  return count;
}

// A large write in front of a small operation is kept too, since the small one may be the flag that says it has
// arrived.
void TransmitQueue::cancel_large() {
  bool is_followed = false;
  for (auto behind = backlog_.end(); behind != backlog_.begin();) {
    Operation& operation = *std::prev(behind);
    if (operation.stage == Stage::queued && !operation.is_small() && !(is_followed && operation.kind == Kind::write)) {
      end_queued(operation, link::Failure::plain(FI_ECANCELED));
    } else {
      is_followed = true;
      --behind;
    }
  }
}

void TransmitQueue::wind_down() {
  cancel_large();
  for_each([](Operation& operation) { operation.result.clear(); });
  answers_.revoke_offers(Kind::read);
  rendezvous_.stop();
}

bool TransmitQueue::abandon() {
  const bool has_loans_back = channel_.link() == nullptr || channel_.link()->return_loans();
  for_each([](Operation& operation) {
    operation.is_disowned = true;
    operation.result.clear();
  });
  rendezvous_.cancel_all();
  cancel_large();
  answers_.revoke_offers(Kind::read);
  answers_.revoke_offers(Kind::write);
  if (answers_.has_slow() && channel_.link()->bulk() != nullptr) {
    channel_.link()->bulk()->await_helper();
  }
  return has_loans_back && (!answers_.has_offered_write() || answers_.back().keep_payload()) &&
         rendezvous_.keep_payloads() &&
         std::all_of(backlog_.begin(), backlog_.end(), std::mem_fn(&Operation::keep_payload));
}

}  // namespace weft::core
