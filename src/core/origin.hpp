#pragma once

#include <optional>

#include "core/inbox.hpp"
#include "core/request.hpp"

namespace weft::core {

/// A request that could not end within its call.
struct Operation final : Hook<Queued>, ById, Pooled {
  enum class Stage : uint8_t { queued, sending, awaiting_answer, awaiting_match, copying };

  Request::Kind kind{};
  Stage stage{};
  uint8_t datatype = 0;
  uint8_t operation = 0;
  uint8_t segment_count = 0;
  bool wants_answer = false;
  bool is_disowned = false;  ///< Its context has closed, and nobody is to hear of it.
  uint64_t flags = 0;
  Notice notice;
  uint64_t tag = 0;
  uint64_t data = 0;
  size_t size = 0;
  size_t sent = 0;
  size_t to_send = 0;
  size_t answered = 0;  ///< Bytes of the result so far.
  uint64_t id = 0;
  uint64_t serial = 0;  ///< Its place among the worker's operations.
  uint64_t lent_until = 0;
  link::Buffers payload;
  link::Buffers result;
  Storage storage;                    ///< For a payload that had to be copied.
  std::unique_ptr<std::byte[]> kept;  ///< A large payload, once its context has closed.
  std::array<wire::Segment, wire::segments_max> segments;
  std::optional<link::Bulk::Offer> offer;
  link::Bulk::Offer destination;  ///< The receiver's buffers, while this side helps to fill them.

  bool is_message() const { return kind <= Request::Kind::tagged; }
  bool has_result() const { return kind == Request::Kind::read || kind == Request::Kind::fetching_atomic; }
  bool needs_buffers() const { return has_result() || size > wire::inject_bytes_max; }
  /// An inject has no completion to wait for, so to the application it is complete once accepted.
  bool is_inject() const { return (flags & FI_INJECT) != 0 && !notice.entry && !has_result(); }
  /// Closing delivers these, since many callers never wait for them.
  bool is_small() const { return kind != Request::Kind::read && size <= wire::inject_bytes_max; }
  /// A read that the target carries out bit by bit, so that a later write could overtake it.
  bool is_slow_read() const { return kind == Request::Kind::read && size > wire::prompt_read_bytes_max; }
};

/// What a worker asks of one peer. Each operation that it accepts ends exactly once, in end().
class Origin final : private link::Sink {
 public:
  explicit Origin(Peer& peer);

  /// Sends a small message straight from the caller's buffer, if nothing is in its way.
  bool try_send(const Request& request);
  /// The same for a small read, write or atomic.
  bool try_access(const Request& request);
  /// False if the peer has as many operations waiting as the queue's size, or has asked for a pause.
  bool has_room(const Request& request) const;
  /// Accepts a request, or throws.
  void queue(const Request& request);
  bool cancel(const void* context);
  /// Cancels the sends that wait for their receives.
  void withdraw_all();

  /// Writes what the link has room for, and copies a chunk for the peer. True if it did any of that.
  bool pump();
  bool pump_backlog();
  bool is_busy() const { return !backlog_.empty() || !streaming_.empty() || !pushing_.empty(); }
  bool has_backlog() const { return !backlog_.empty(); }
  bool is_idle() const { return pending_ == 0 && announced_.empty(); }
  size_t count_injects() const;
  bool is_paused() const { return paused_; }

  // Frames. They return false for a violation.
  bool on_answer(const wire::Header& header, Bytes bytes);
  bool on_transfer(Bytes frame);
  void on_flow_control(const wire::Header& header);

  void on_ended(link::Failure failure, bool orderly);
  void take_over(Origin& other);
  /// Whether an operation may still read or write its caller's buffers.
  bool needs_buffers() const;
  /// Cancels the operations that have not started, but for the small ones.
  void cancel_large();
  /// After that: whether a small one has yet to be written.
  bool owes() const { return !backlog_.empty() && backlog_.back().is_small(); }
  /// The worker is closing: keeps only what it still owes the peer.
  void wind_down();
  /// The transmit context is closing, and the session goes on. Its buffers are free on return, and a transfer that is
  /// under way is finished from a copy. False if there is no memory for that.
  bool abandon();

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Operation& operation : announced_) {
      visit(operation);
    }
    for (const auto* list : {&awaiting_, &backlog_}) {
      std::for_each(list->begin(), list->end(), visit);
    }
  }

 private:
  Room room() override { return awaiting_.front().result.at(awaiting_.front().answered); }
  void advance(size_t bytes) override;

  void record(Operation& operation, const Request& request);
  bool may_start(const Operation& operation) const;
  bool start(Operation& operation);
  bool start_message(Operation& operation);
  bool start_access(Operation& operation);
  bool announce(Operation& operation, wire::Message message);
  bool emit(Operation& operation, Bytes header);
  void await_answer(Operation& operation);
  void on_sent(Operation& operation);
  bool pump_payloads();
  bool withdraw(Operation& operation);
  bool keep_payload(Operation& operation);
  void drop_results();
  void on_recall(size_t share);
  void retire_announcement(Operation& operation);
  void end(Operation& operation, link::Failure failure);

  Peer& peer_;
  Worker& worker_;
  List<Operation, Queued> backlog_;  ///< Not wholly written yet.
  size_t credit_ = 0;
  size_t slow_reads_ = 0;
  bool paused_ = false;
  bool asked_for_credit_ = false;
  int announces_until_asking_ = 0;  ///< Counts down after the peer had no more credit to give.
  size_t pending_ = 0;              ///< In the backlog or awaiting an answer.
  size_t awaited_ = 0;
  List<Operation, Queued> awaiting_;
  IdSet<Operation> announced_;
  List<Operation, Queued> streaming_;  ///< Announced, and fetched.
  List<Operation, Queued> pushing_;    ///< Announced, and being copied by both sides.
  uint64_t last_id_ = 0;
};

}  // namespace weft::core
