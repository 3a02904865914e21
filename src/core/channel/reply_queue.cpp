#include "core/channel/reply_queue.hpp"

namespace weft::core {
namespace {

// These bound the time of one poll. A cross-memory copy is as long as this many frames, at most.
constexpr int replies_a_pump = 256;
constexpr int copy_weight = 16;

// Closing waits for an answer to be delivered. The peer's operation has taken effect here, and without the answer the
// peer would report it as failed.
link::Stake stake_of(Bytes frame) {
  const auto kind = static_cast<wire::Kind>(frame[0]);
  return kind == wire::Kind::finish || (kind >= wire::Kind::acknowledge && kind <= wire::Kind::refuse)
             ? link::Stake::owed
             : link::Stake::none;
}

}  // namespace

Room ReplyQueue::begin(size_t size) {
  if (queue_.empty() && channel_.can_write()) [[likely]] {
    if (const Room room = channel_.link()->reserve(size, 0); !room.empty()) [[likely]] {
      direct_bytes_ = size;
      return room;
    }
  }
  return enqueue(size);
}

[[gnu::noinline]] Room ReplyQueue::enqueue(size_t size) {
  auto reply = spares_.lease();
  const Room room = reply->frame.prepare(size);
  reply->is_read = false;
  reply->offer.reset();
  reply->size = size;
  queue_.push_back(*reply.release());
  ++queued_;
  channel_.mark_busy();
  return room;
}

void ReplyQueue::end(link::Stake stake) {
  if (direct_bytes_ != 0) {
    channel_.link()->commit(std::exchange(direct_bytes_, 0), {.stake = stake});
  }
}

void ReplyQueue::send(Bytes frame, Bytes rest) {
  if (!channel_.can_write()) {
    return;
  }
  try {
    const Room room = begin(frame.size() + rest.size());
    link::copy_bytes(room.data(), frame.data(), frame.size());
    link::copy_bytes(room.data() + frame.size(), rest.data(), rest.size());
    end(stake_of(frame));
  } catch (const std::bad_alloc&) {
    channel_.link()->end(link::Failure::of(FI_ENOMEM, "this process has no memory left to answer it"));
  }
}

void ReplyQueue::acknowledge() {
  ++acknowledgements_;
  channel_.mark_busy();
}

[[gnu::noinline]] void ReplyQueue::refuse(wire::AccessError error) {
  wire::Header header = answer(wire::Kind::refuse);
  header.detail = static_cast<uint8_t>(error);
  send(header);
}

Room ReplyQueue::begin_result(size_t size) {
  const Room room = begin(sizeof(wire::Header) + size);
  return wire::put(room, answer(wire::Kind::result));
}

[[gnu::noinline]] void ReplyQueue::answer_read(const RemoteIov& iov, const link::Bulk::Offer* offer) {
  Reply& reply = spares_.take();
  reply.is_read = true;
  reply.acknowledgements = std::exchange(acknowledgements_, 0);
  reply.iov = iov;
  reply.offer = offer != nullptr ? std::optional(*offer) : std::nullopt;
  reply.size = iov.size();
  reply.sent = 0;
  queue_.push_back(reply);
  ++queued_;
  channel_.mark_busy();
}

bool ReplyQueue::pump() {
  if (!channel_.can_write()) {
    clear();
    return false;
  }
  int frames = 0;
  if (acknowledgements_ != 0) {
    send(answer(wire::Kind::acknowledge));
  }
  while (frames < replies_a_pump && !queue_.empty()) {
    const int weight = queue_.front().offer ? copy_weight : 1;
    if (!write(queue_.front())) {
      break;
    }
    frames += weight;
  }
  return frames != 0;
}

bool ReplyQueue::write(Reply& reply) {
  if (reply.is_read) {
    return write_result(reply);
  }
  link::Link& link = *channel_.link();
  const Room room = link.reserve(reply.size, 0);
  if (room.empty()) {
    return false;
  }
  std::memcpy(room.data(), reply.frame.view(reply.size).data(), reply.size);
  link.commit(reply.size, {.stake = stake_of(reply.frame.view(reply.size))});
  pop();
  return true;
}

// If a copy fails, the whole result goes in frames.
void ReplyQueue::copy_across(Reply& reply, Room run) {
  run = run.first(std::min(run.size(), link::Bulk::run_bytes_max));
  if (channel_.link()->bulk()->serve(*reply.offer, reply.sent, run, true)) {
    reply.sent += run.size();
  } else {
    reply.offer.reset();
    reply.sent = 0;
  }
}

bool ReplyQueue::write_result(Reply& reply) {
  link::Link& link = *channel_.link();
  const Room next = completions_.is_closed() ? Room() : reply.iov.at(regions_, reply.sent);
  if (reply.offer && !next.empty()) {
    copy_across(reply, next);
    return true;
  }
  Counter* const counter = completions_.counter(CounterEvent::remote_read);
  // A counter tells the application that it may change the bytes, so those have to be copied.
  const bool lends = link.path() == link::Path::tcp && link.borrows(next.size()) && counter == nullptr &&
                     !reply.iov.is_counted(regions_, false);
  const size_t most = sizeof(wire::Header) + (lends || reply.offer ? 0 : reply.size - reply.sent);
  const Room room = link.reserve(most, reinterpret_cast<uintptr_t>(next.data()) - sizeof(wire::Header));
  if (room.empty()) {
    return false;
  }
  wire::Header header{.kind = wire::Kind::result,
                      .flags = reply.offer ? wire::offered : uint8_t{0},
                      .count = std::exchange(reply.acknowledgements, 0)};
  const Room bytes = room.subspan(sizeof header);
  const bool is_open = reply.sent == reply.size || (!next.empty() && reply.iov.gather(regions_, reply.sent, bytes));
  if (!is_open) {
    header.kind = wire::Kind::refuse;
    header.detail = static_cast<uint8_t>(wire::AccessError::no_such_key);
  }
  wire::put(room, header);
  if (lends) {
    reply.sent += link.commit_lending(sizeof header, next, {.stake = link::Stake::owed, .may_change = true});
    lent_until_ = link.mark();
    regions_.note_loan(*this);
  } else {
    reply.sent += bytes.size();
    const bool is_done = is_open && reply.sent == reply.size;
    if (is_done) {
      reply.iov.count(regions_, false, counter);
    }
    link.commit(is_open ? room.size() : sizeof header, {.stake = link::Stake::owed, .more = is_open && !is_done});
  }
  if (reply.sent == reply.size || !is_open) {
    pop();
  }
  return true;
}

void ReplyQueue::take_back_loans() {
  link::Link* const link = channel_.link();
  if (link != nullptr && !link->has_returned(std::exchange(lent_until_, 0)) && !link->return_loans()) {
    link->end(link::Failure::of(FI_ENOMEM, "this process has no memory to finish its read of a closed region"));
  }
}

void ReplyQueue::pop() {
  --queued_;
  spares_.give(*link::take_first(queue_));
}

void ReplyQueue::clear() {
  acknowledgements_ = 0;
  while (!queue_.empty()) {
    pop();
  }
}

}  // namespace weft::core
