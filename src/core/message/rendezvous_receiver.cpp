#include "core/message/rendezvous_receiver.hpp"

namespace weft::core {

using link::Bulk;

void RendezvousReceiver::begin(IncomingMessage& message, const Bulk::Offer* offer) {
  assert(message.id != 0);
  message.copy.size = message.copy.local.size();  // What does not fit the receive need not travel.
  if (offer == nullptr || message.copy.size == 0 || message.packer != nullptr) {
    ask_for_frames(message);
    return;
  }
  message.copy.offer = *offer;
  if (channel_.link()->bulk()->admit_help(message.copy)) {
    send(wire::Kind::assist, message.id, message.copy.size,
         link::bytes_of(Bulk::Offer::of(message.copy.local, offer->slot, offer->serial)));
  }
  pulling_.push_back(message);
  channel_.mark_busy();
}

void RendezvousReceiver::ask_for_frames(IncomingMessage& message) {
  if (!asked_for_.insert(message).second) {
    channel_.violation("it used one name for two messages");
    pulling_.push_back(message);  // The end of the link finds it there, and fails it.
    return;
  }
  send(wire::Kind::clear_to_send, message.id, message.copy.size);
}

void RendezvousReceiver::send(wire::Kind kind, uint64_t id, uint64_t size, Bytes rest) {
  replies_.send(link::bytes_of(wire::Transfer{{.kind = kind}, id, size}), rest);
}

IncomingMessage* RendezvousReceiver::find_asked_for(uint64_t id) {
  const auto found = asked_for_.find(id);
  return found != asked_for_.end() ? &*found : nullptr;
}

bool RendezvousReceiver::on_payload(Bytes frame, size_t body_bytes) {
  wire::Transfer transfer{};
  IncomingMessage* const message = wire::take(frame, transfer) ? find_asked_for(transfer.id) : nullptr;
  if (message == nullptr || frame.size() + body_bytes > message->left()) {
    return false;
  }
  channel_.feed(*message, frame, message->left());
  return true;
}

bool RendezvousReceiver::pump() {
  for (IncomingMessage& message : pulling_) {
    const Bulk::Step step = channel_.link()->bulk()->pull(message.copy);
    if (step == Bulk::Step::done) {
      message.owner->on_arrived(message);
    } else if (step == Bulk::Step::failed) {
      link::delist<Queued>(message);
      ask_for_frames(message);
    }
    if (step != Bulk::Step::waiting) {
      return true;
    }
  }
  return false;
}

void RendezvousReceiver::abort_copies() {
  for (const IncomingMessage& message : pulling_) {
    channel_.link()->bulk()->abort(message.copy);
  }
}

void RendezvousReceiver::await_sender() {
  if (!pulling_.empty()) {
    channel_.link()->bulk()->await_helper();
  }
}

}  // namespace weft::core
