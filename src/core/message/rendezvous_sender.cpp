#include "core/message/rendezvous_sender.hpp"

namespace weft::core {
namespace {

// A system call costs more than copying this much twice.
constexpr size_t bulk_bytes_min = 8192;
// Bounds the time of one poll.
constexpr int payload_frames_a_pump = 256;

}  // namespace

bool RendezvousSender::begin(Operation& operation, wire::Message message) {
  assert(operation.is_message() && operation.stage == Operation::Stage::queued);
  link::Link& link = *channel_.link();
  constexpr size_t bytes_max = sizeof(wire::RequestToSend) + sizeof(link::Bulk::Offer);
  const Room room = link.reserve(bytes_max, 0);
  if (room.empty()) {
    return false;
  }
  operation.id = ++last_id_;
  message.header.kind = wire::Kind::request_to_send;
  const Room rest = wire::put(room, wire::RequestToSend{message, operation.id, operation.size});
  if (link.bulk() != nullptr && operation.payload.size() > bulk_bytes_min &&
      (operation.offer = link.bulk()->offer(operation.payload))) {
    wire::put(rest, *operation.offer);
  }
  link.commit(operation.offer ? bytes_max : sizeof(wire::RequestToSend), {.more = (operation.flags & FI_MORE) != 0});
  link::delist<Queued>(operation);
  operation.stage = Operation::Stage::awaiting_match;
  waiting_.push_back(operation);
  channel_.traffic.count_sent(operation.size);
  return true;
}

bool RendezvousSender::on_frame(Bytes frame) {
  wire::Transfer transfer{};
  if (!wire::take(frame, transfer)) {
    return false;
  }
  const auto found = waiting_.find(transfer.id);
  if (found == waiting_.end()) {
    return transfer.id <= last_id_;  // It was withdrawn while this frame was on its way.
  }
  Operation& operation = *found;
  if (transfer.header.kind == wire::Kind::finish) {
    if (!channel_.link()->has_returned(operation.lent_until)) {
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
  operation.stage = Operation::Stage::copying;
  operation.to_send = transfer.size;
  link::delist<Queued>(operation);
  (assists ? pushing_ : streaming_).push_back(operation);
  channel_.mark_busy();
  return true;
}

bool RendezvousSender::pump() {
  link::Link& link = *channel_.link();
  int frames = 0;
  for (; frames < payload_frames_a_pump && !streaming_.empty(); ++frames) {
    Operation& operation = streaming_.front();
    if (!operation.emit(link, link::bytes_of(wire::Transfer{{.kind = wire::Kind::payload}, operation.id}))) {
      break;
    }
    if (operation.sent == operation.to_send) {
      streaming_.pop_front();
    }
  }
  for (; !pushing_.empty(); pushing_.pop_front()) {
    const Operation& operation = pushing_.front();
    if (link.bulk()->push({operation.destination, operation.payload, operation.to_send})) {
      return true;
    }
  }
  return frames != 0;
}

bool RendezvousSender::withdraw(Operation& operation) {
  if (operation.stage != Operation::Stage::awaiting_match ||
      (operation.offer && !channel_.link()->bulk()->withdraw(*operation.offer))) {
    return false;
  }
  replies_.send(link::bytes_of(wire::Transfer{{.kind = wire::Kind::withdraw}, operation.id}));
  end(operation, link::Failure::plain(FI_ECANCELED));
  return true;
}

bool RendezvousSender::cancel(const void* context) {
  for (Operation& operation : waiting_) {
    if (operation.completion.context == context && withdraw(operation)) {
      return true;
    }
  }
  return false;
}

void RendezvousSender::cancel_all() {
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    withdraw(*next++);
  }
}

void RendezvousSender::stop() {
  streaming_.clear();
  pushing_.clear();
}

bool RendezvousSender::keep_payloads() {
  return std::all_of(waiting_.begin(), waiting_.end(), [&](Operation& operation) {
    if (operation.offer) {
      channel_.link()->bulk()->revoke(*operation.offer);
    }
    return operation.keep_payload();
  });
}

void RendezvousSender::fail_all(link::Failure failure) {
  while (!waiting_.empty()) {
    end(*waiting_.begin(), failure);
  }
}

void RendezvousSender::end(Operation& operation, link::Failure failure) {
  if (operation.offer && channel_.link() != nullptr) {
    channel_.link()->bulk()->retire(*operation.offer);
  }
  static_cast<ById&>(operation).unlink();
  operations_.end(operation, failure);
}

}  // namespace weft::core
