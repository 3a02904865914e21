#pragma once

#include "core/channel/reply_queue.hpp"
#include "core/message/incoming_message.hpp"

namespace weft::core {

/// The receiving half of the rendezvous protocol: gets the payload of matched messages from one peer, by copying it out
/// of the sender or by asking for frames. Once a message is whole, MessageReceiver::on_arrived() completes its receive.
class RendezvousReceiver {
 public:
  RendezvousReceiver(Channel& channel, ReplyQueue& replies) : channel_(channel), replies_(replies) {}

  /// Starts to fetch the payload. If `offer` is not null, the caller has already claimed it with Bulk::take().
  void begin(IncomingMessage& message, const link::Bulk::Offer* offer);
  /// Tells the sender that its buffer is free.
  void finish(uint64_t id) { send(wire::Kind::finish, id, 0); }

  /// False for a violation.
  bool on_payload(Bytes frame, size_t body_bytes);
  /// The message with that id, if it has been asked for in frames.
  IncomingMessage* find_asked_for(uint64_t id);

  /// Copies one chunk out of the sender. True if it did.
  bool pump();
  bool is_busy() const { return !pulling_.empty(); }
  bool empty() const { return asked_for_.empty() && pulling_.empty(); }
  IncomingMessage& front() { return asked_for_.empty() ? pulling_.front() : *asked_for_.begin(); }
  template <typename Visit>
  void for_each(Visit visit) {
    std::for_each(asked_for_.begin(), asked_for_.end(), visit);
    std::for_each(pulling_.begin(), pulling_.end(), visit);
  }

  /// Stops the copies between the processes. The rest of those messages comes in frames.
  void abort_copies();
  /// After abort_copies(): waits until the sender no longer writes to any buffer of this process.
  void await_sender();

 private:
  void ask_for_frames(IncomingMessage& message);
  void send(wire::Kind kind, uint64_t id, uint64_t size, Bytes rest = {});

  List<IncomingMessage, Queued> pulling_;
  IdSet<IncomingMessage> asked_for_;
  Channel& channel_;
  ReplyQueue& replies_;
};

}  // namespace weft::core
