#pragma once

#include "core/flow/send_credit.hpp"
#include "core/message/rendezvous_sender.hpp"
#include "core/protocol/config.hpp"
#include "core/transmit/answer_queue.hpp"
#include "link/shm/shm_link.hpp"

namespace weft::core {

/// Everything that a context asks of one peer, in order. It writes eager messages, reads, writes and atomics, and hands
/// on those that then wait: for an answer, or for a rendezvous.
class TransmitQueue {
 public:
  TransmitQueue(Channel& channel, ReplyQueue& replies, Operations& operations, const Config& config);

  /// Sends a small message straight from the caller's buffer, if nothing is in its way.
  bool try_send(const Request& request);
  /// The same for an inject that fills one cache line of shared memory at most.
  static constexpr size_t line_payload_bytes = link::shm::ShmLink::line_bytes - sizeof(wire::Message);
  bool try_inject(const Inject& inject);
  /// The same for a small read, write or atomic.
  bool try_access(const Request& request);
  /// False if the peer has as many operations waiting as the queue's size, or has asked for a pause.
  bool has_room(const Request& request) const;
  /// Accepts a request, or throws.
  void queue(const Request& request);
  bool cancel(const void* context);

  /// Writes what the link has room for. True if anything moved.
  bool pump();
  bool pump_backlog();
  bool is_busy() const { return has_backlog() || rendezvous_.is_busy(); }
  bool has_backlog() const { return !backlog_.empty(); }
  bool is_idle() const { return pending() == 0 && rendezvous_.empty(); }
  bool is_paused() const { return credit_.is_paused(); }

  /// `credit`, `recall`, `pause` or `proceed`.
  void on_flow_control(const wire::Header& header);
  /// False for a violation.
  bool on_send_rest(Bytes frame);
  AnswerQueue& answers() { return answers_; }
  RendezvousSender& rendezvous() { return rendezvous_; }

  /// The link is gone, or a dial has failed.
  void on_ended(link::Failure failure, bool orderly);
  void take_over(TransmitQueue& other);
  /// Cancels the operations that have not started, but for the small ones.
  void cancel_large();
  /// After cancel_large(): whether a small operation has yet to be written.
  bool owes() const { return has_backlog() && backlog_.back().is_small(); }
  /// The context is closing: keeps only what it still owes the peer.
  void wind_down();
  /// Only the transmit context is closing. Its buffers are free on return, and a transfer that is under way is finished
  /// from a copy. False if there is no memory for that.
  bool abandon();

  template <typename Visit>
  void for_each(Visit visit) {
    rendezvous_.for_each(visit);
    answers_.for_each(visit);
    std::for_each(backlog_.begin(), backlog_.end(), visit);
  }
  size_t count(bool (Operation::*is_counted)() const);

 private:
  size_t pending() const { return backlog_size_ + answers_.size(); }
  bool holds_messages_back() const { return backlog_size_ != 0 || credit_.is_paused() || answers_.has_slow(); }
  size_t eager_bytes_max(const Operation& operation) const;
  bool may_start(const Operation& operation) const;
  bool start_message(Operation& operation);
  bool start_rendezvous(Operation& operation, const wire::Message& message);
  bool start_access(Operation& operation);
  void end_queued(Operation& operation, link::Failure failure);

  Channel& channel_;
  Completions& completions_;
  size_t direct_bytes_max_;
  List<Operation, Queued> backlog_;  ///< Not wholly written yet.
  size_t backlog_size_ = 0;
  SendCredit credit_;
  AnswerQueue answers_;
  RendezvousSender rendezvous_;
  ReplyQueue& replies_;
  Operations& operations_;
  const Config& config_;
};

inline bool TransmitQueue::try_inject(const Inject& inject) {
  link::Link* const link = channel_.link();
  if (link == nullptr || link->path() != link::Path::shm || holds_messages_back()) [[unlikely]] {
    return false;
  }
  const size_t size = inject.payload.size();
  return static_cast<link::shm::ShmLink&>(*link).try_send_line(
      sizeof(wire::Message) + size, link::Stake::unwatched, [&](Room frame) {
        channel_.traffic.count_sent(size);
        frame =
            wire::put(wire::put(wire::put(frame, wire::inject_header(inject.flags, size)), inject.tag), inject.data);
        link::copy_short(frame.data(), inject.payload.data(), size);
      });
}

}  // namespace weft::core
