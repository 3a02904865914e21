#pragma once

#include "core/channel/operation.hpp"
#include "core/channel/reply_queue.hpp"

namespace weft::core {

/// The sending half of the rendezvous protocol: holds the sends to one peer whose payload waits for its receive.
/// A rendezvous completes here, in on_frame(), when the receiver says `finish`.
class RendezvousSender {
 public:
  RendezvousSender(Channel& channel, ReplyQueue& replies, Operations& operations)
      : channel_(channel), replies_(replies), operations_(operations) {}

  /// Writes the request to send, and takes the operation off its queue. False if the link has no room.
  bool begin(Operation& operation, wire::Message message);
  /// `clear_to_send`, `assist` or `finish`. False for a violation.
  bool on_frame(Bytes frame);

  /// Writes the payload that the link has room for, and copies one chunk into the receiver. True if it did any of that.
  bool pump();
  bool is_busy() const { return !streaming_.empty() || !pushing_.empty(); }
  bool empty() const { return waiting_.empty(); }

  /// These two cancel sends that have not been matched. False if there is none with that context.
  bool cancel(const void* context);
  void cancel_all();
  /// The context is closing, and sends no more payload.
  void stop();
  /// Copies each payload, so that the application can have its buffers back. False if there is no memory.
  bool keep_payloads();
  void fail_all(link::Failure failure);

  template <typename Visit>
  void for_each(Visit visit) {
    std::for_each(waiting_.begin(), waiting_.end(), visit);
  }

 private:
  bool withdraw(Operation& operation);
  void end(Operation& operation, link::Failure failure);

  List<Operation, Queued> streaming_;  ///< The receiver has asked for frames.
  List<Operation, Queued> pushing_;    ///< Both sides are copying.
  IdSet<Operation> waiting_;           ///< All of them.
  uint64_t last_id_ = 0;
  Channel& channel_;
  ReplyQueue& replies_;
  Operations& operations_;
};

}  // namespace weft::core
