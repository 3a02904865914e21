// How an origin's operations get onto the link.
#include "core/atomics.hpp"
#include "core/origin.hpp"
#include "core/worker.hpp"

namespace weft::core {
namespace {

static_assert(wire::atomic_bytes_max <= wire::inject_bytes_max, "the operands of an atomic are always copied");

using Kind = Request::Kind;
using Stage = Operation::Stage;

constexpr uint64_t needs_answer = FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;
// A system call costs more than copying this much twice.
constexpr size_t bulk_bytes_min = 8192;
// A message of up to this size is usually one frame on every path.
constexpr size_t direct_bytes_max = size_t{16} << 10;
// Bounds the time of one poll.
constexpr int frames_a_pump = 256;

uint8_t wire_flags(Kind kind, uint64_t flags) {
  return (kind == Kind::tagged ? wire::tagged : 0) | ((flags & FI_REMOTE_CQ_DATA) != 0 ? wire::has_data : 0);
}

// For the last frame of a send that completes without an answer.
link::Stake stake_of_send(const Notice& notice) {
  return notice.entry ? link::Stake::completed : link::Stake::unwatched;
}

link::Stake stake_of_last_frame(const Operation& operation) {
  if (operation.stage > Stage::sending) {
    return link::Stake::none;
  }
  if (!operation.wants_answer) {
    return stake_of_send(operation.notice);
  }
  return operation.is_small() ? link::Stake::owed : link::Stake::none;
}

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

size_t payload_bytes(const Request& request) {
  const size_t parts = request.kind >= Kind::atomic
                           ? size_t{atomics::has_operand(request.operation)} + atomics::has_compare(request.operation)
                           : size_t{request.kind != Kind::read};
  return parts * request.size;
}

// Writes the front of the frame for a Request or an Operation, and returns the rest of the room.
template <typename Access>
Room put_access(Room room, const Access& access, std::span<const wire::Segment> segments) {
  const bool has_result = access.kind == Kind::read || access.kind == Kind::fetching_atomic;
  const wire::Header header{
      .kind = access.kind == Kind::write  ? wire::Kind::write
              : access.kind == Kind::read ? wire::Kind::read
                                          : wire::Kind::atomic,
      .flags = static_cast<uint8_t>(wire_flags(access.kind, access.flags) | (has_result ? wire::wants_answer : 0)),
      .detail = static_cast<uint8_t>(segments.size()),
      .datatype = access.datatype,
      .count = access.operation};
  room = wire::put(wire::put(room, header), access.data);
  for (const wire::Segment& segment : segments) {
    room = wire::put(wire::put(wire::put(room, segment.address), segment.size), segment.key);
  }
  return room;
}

}  // namespace

Origin::Origin(Peer& peer) : peer_(peer), worker_(peer.worker()) {}

bool Origin::try_send(const Request& request) {
  link::Link* const link = peer_.link();
  const bool injected = (request.flags & FI_INJECT) != 0;
  if (request.size > std::min(direct_bytes_max, worker_.config().eager_bytes_max) ||
      (request.flags & (needs_answer | FI_MATCH_COMPLETE | FI_FENCE)) != 0 || link == nullptr || !backlog_.empty() ||
      paused_ || slow_reads_ != 0 || (!injected && credit_ < request.size)) {
    return false;
  }
  worker_.send_outlet().ensure();
  const size_t bytes = sizeof(wire::Message) + request.size;
  const Room room = link->reserve(bytes, origin_of(request.local, sizeof(wire::Message)));
  if (room.size() != bytes) [[unlikely]] {
    return false;
  }
  const wire::Header header{
      .kind = wire::Kind::message,
      .flags = static_cast<uint8_t>(wire_flags(request.kind, request.flags) | (injected ? wire::injected : 0)),
      .count = static_cast<uint32_t>(request.size)};
  // Field by field: reading back a structure just built on the stack would wait for the last frame's cache line.
  gather(request.local, wire::put(wire::put(wire::put(room, header), request.tag), request.data));
  link->commit(bytes, {.stake = stake_of_send(request.notice), .more = (request.flags & FI_MORE) != 0});
  credit_ -= injected ? 0 : request.size;
  peer_.count_sent(request.size);
  if (worker_.has_listener(request.notice)) {
    worker_.report_request(request.kind, request.notice, request.tag, request.size, {});
  }
  return true;
}

[[gnu::noinline, gnu::flatten]] bool Origin::try_access(const Request& request) {
  link::Link* const link = peer_.link();
  if (request.size > wire::inject_bytes_max || (request.flags & FI_FENCE) != 0 || !peer_.can_write() ||
      !backlog_.empty() || slow_reads_ != 0 || pending_ >= std::min(worker_.config().queue_size, wire::requests_max)) {
    return false;
  }
  auto operation = worker_.operations().lease();
  worker_.send_outlet().ensure();
  const size_t bytes = sizeof(wire::Access) + request.remote.size_bytes() + payload_bytes(request);
  const Room room = link->reserve(bytes, 0);
  if (room.empty()) [[unlikely]] {
    return false;
  }
  const Room rest = put_access(room, request, request.remote);
  if (!rest.empty()) {
    gather(request.compare, gather(request.local, rest));
  }
  link->commit(bytes, {.stake = request.kind == Kind::read ? link::Stake::none : link::Stake::owed,
                       .more = (request.flags & FI_MORE) != 0});
  // The books are kept while the frame travels.
  record(*operation, request);
  await_answer(*operation.release());
  peer_.count_one_sided(request.size);
  return true;
}

bool Origin::has_room(const Request& request) const {
  return (request.flags & FI_TRIGGER) != 0 ||
         (pending_ < worker_.config().queue_size && !(paused_ && request.is_message()));
}

void Origin::queue(const Request& request) {
  auto operation = worker_.operations().lease();
  worker_.send_outlet().ensure();
  const bool is_copied = request.kind != Kind::read && request.size <= wire::inject_bytes_max;
  const Room copy = operation->storage.prepare(is_copied ? payload_bytes(request) : 0);
  record(*operation, request);
  if (is_copied) {
    gather(request.compare, gather(request.local, copy));
    operation->payload.append(copy.data(), copy.size());
  } else if (request.kind != Kind::read) {
    operation->payload.assign(request.local);
  }
  operation->to_send = operation->payload.size();
  backlog_.push_back(*operation.release());
}

// Accepts a request, but for its payload. The caller has made sure of an entry, so this cannot fail.
void Origin::record(Operation& operation, const Request& request) {
  operation.kind = request.kind;
  operation.stage = Stage::queued;
  operation.serial = worker_.next_serial();
  operation.datatype = request.datatype;
  operation.operation = request.operation;
  operation.flags = request.flags;
  operation.notice.assign(request.notice);
  operation.tag = request.tag;
  operation.data = request.data;
  operation.size = request.size;
  operation.sent = operation.to_send = operation.answered = operation.lent_until = 0;
  operation.offer.reset();
  operation.segment_count = static_cast<uint8_t>(request.remote.size());
  for (size_t index = 0; index < request.remote.size(); ++index) {
    const wire::Segment& segment = request.remote[index];
    operation.segments[index] = {segment.address, segment.size, segment.key};
  }
  operation.result.assign(request.kind == Kind::read ? request.local : request.result);
  operation.payload.clear();
  worker_.send_outlet().hold();
  ++pending_;
}

bool Origin::pump() {
  bool worked = pump_backlog();
  if (!streaming_.empty() || !pushing_.empty()) {
    worked |= pump_payloads();
  }
  return worked;
}

bool Origin::pump_backlog() {
  int frames = 0;
  for (; frames < frames_a_pump && !backlog_.empty(); ++frames) {
    Operation& operation = backlog_.front();
    if (operation.stage == Stage::queued ? !start(operation)
                                         : !emit(operation, link::bytes_of(wire::Header{.kind = wire::Kind::more}))) {
      break;
    }
    if (operation.stage == Stage::sending && operation.sent == operation.to_send) {
      on_sent(operation);
    }
  }
  return frames != 0;
}

bool Origin::may_start(const Operation& operation) const {
  if (peer_.is_hanging_up()) {
    return true;
  }
  if ((operation.flags & FI_FENCE) != 0 && (!awaiting_.empty() || !announced_.empty())) {
    return false;
  }
  if (operation.is_message()) {
    return !paused_ && (slow_reads_ == 0 || !worker_.config().keep_sends_behind_reads);
  }
  // Slow reads are carried out in turn; anything else takes effect when it arrives.
  const bool would_overtake = slow_reads_ != 0 && !operation.is_slow_read();
  return !(would_overtake && worker_.config().keep_reads_in_order) && awaited_ < wire::requests_max;
}

bool Origin::start(Operation& operation) {
  return may_start(operation) && (operation.is_message() ? start_message(operation) : start_access(operation));
}

bool Origin::start_message(Operation& operation) {
  const link::Link& link = *peer_.link();
  wire::Message message{
      {wire::Kind::message, wire_flags(operation.kind, operation.flags)}, operation.tag, operation.data};
  // A session that is ending cannot wait for credit or a match.
  const bool injected = (operation.flags & FI_INJECT) != 0 || peer_.is_hanging_up();
  if (!peer_.is_hanging_up() && ((operation.flags & FI_MATCH_COMPLETE) != 0 ||
                                 (!injected && operation.size > worker_.eager_bytes_max(*peer_.link())))) {
    return announce(operation, message);
  }
  if (!injected && operation.size > credit_) {
    if (announces_until_asking_ > 0) {
      const bool announced = announce(operation, message);
      announces_until_asking_ -= announced ? 1 : 0;
      return announced;
    }
    if (!std::exchange(asked_for_credit_, true)) {
      peer_.replies().send({.kind = wire::Kind::want_credit, .count = static_cast<uint32_t>(operation.size)});
    }
    return false;
  }
  operation.wants_answer = (operation.flags & needs_answer) != 0 || link.borrows(operation.size);
  message.header.flags |= (injected ? wire::injected : 0) | (operation.wants_answer ? wire::wants_answer : 0);
  message.header.count = static_cast<uint32_t>(operation.size);
  if (!emit(operation, link::bytes_of(message))) {
    return false;
  }
  credit_ -= injected ? 0 : operation.size;
  peer_.count_sent(operation.size);
  return true;
}

bool Origin::announce(Operation& operation, wire::Message message) {
  link::Link& link = *peer_.link();
  constexpr size_t bytes_max = sizeof(wire::Announce) + sizeof(link::Bulk::Offer);
  const Room room = link.reserve(bytes_max, 0);
  if (room.empty()) {
    return false;
  }
  operation.id = ++last_id_;
  message.header.kind = wire::Kind::announce;
  const Room rest = wire::put(room, wire::Announce{message, operation.id, operation.size});
  if (link.bulk() != nullptr && operation.size > bulk_bytes_min &&
      (operation.offer = link.bulk()->offer(operation.payload))) {
    wire::put(rest, *operation.offer);
  }
  link.commit(operation.offer ? bytes_max : sizeof(wire::Announce), {.more = (operation.flags & FI_MORE) != 0});
  link::delist<Queued>(operation);
  --pending_;
  operation.stage = Stage::awaiting_match;
  announced_.push_back(operation);
  peer_.count_sent(operation.size);
  return true;
}

bool Origin::start_access(Operation& operation) {
  std::array<std::byte, sizeof(wire::Access) + sizeof operation.segments> header;
  const Room rest = put_access(header, operation, std::span(operation.segments).first(operation.segment_count));
  operation.wants_answer = true;
  if (!emit(operation, Bytes(header).first(header.size() - rest.size()))) {
    return false;
  }
  peer_.count_one_sided(operation.size);
  return true;
}

// Writes one frame: the header, and as much of the payload as the link takes.
bool Origin::emit(Operation& operation, Bytes header) {
  link::Link& link = *peer_.link();
  const size_t left = operation.to_send - operation.sent;
  const Room next = operation.payload.at(operation.sent);
  const Bytes run = next.first(std::min(next.size(), left));
  const bool lends = link.borrows(run.size());
  const size_t most = header.size() + (lends ? 0 : left);
  const Room room = link.reserve(most, reinterpret_cast<uintptr_t>(run.data()) - header.size());
  if (room.empty()) {
    return false;
  }
  std::memcpy(room.data(), header.data(), header.size());
  if (lends) {
    operation.sent += link.commit_lending(header.size(), run);
    operation.lent_until = link.mark();
  } else {
    operation.payload.gather(operation.sent, room.subspan(header.size()));
    operation.sent += room.size() - header.size();
    const bool is_last = operation.sent == operation.to_send;
    link.commit(room.size(), {.stake = is_last ? stake_of_last_frame(operation) : link::Stake::none,
                              .more = !is_last || (operation.flags & FI_MORE) != 0});
  }
  operation.stage = std::max(operation.stage, Stage::sending);
  return true;
}

void Origin::on_sent(Operation& operation) {
  if (!operation.wants_answer) {
    end(operation, {});
    return;
  }
  link::delist<Queued>(operation);
  await_answer(operation);
}

void Origin::await_answer(Operation& operation) {
  operation.stage = Stage::awaiting_answer;
  awaiting_.push_back(operation);
  ++awaited_;
  slow_reads_ += operation.is_slow_read() ? 1 : 0;
}

bool Origin::pump_payloads() {
  int frames = 0;
  for (; frames < frames_a_pump && !streaming_.empty(); ++frames) {
    Operation& operation = streaming_.front();
    if (!emit(operation, link::bytes_of(wire::Transfer{{.kind = wire::Kind::payload}, operation.id}))) {
      break;
    }
    if (operation.sent == operation.to_send) {
      streaming_.pop_front();
    }
  }
  for (; !pushing_.empty(); pushing_.pop_front()) {
    const Operation& operation = pushing_.front();
    if (peer_.link()->bulk()->push({operation.destination, operation.payload, operation.to_send})) {
      return true;
    }
  }
  return frames != 0;
}

}  // namespace weft::core
