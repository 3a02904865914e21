#pragma once

#include "core/channel/channel.hpp"
#include "core/channel/operation.hpp"

namespace weft::core {

/// The operations that have been written to one peer and wait for its answer. Answers come in the same order.
class AnswerQueue final : private link::Sink {
 public:
  AnswerQueue(Channel& channel, Operations& operations) : channel_(channel), operations_(operations) {}

  void add(Operation& operation) {
    operation.stage = Operation::Stage::awaiting_answer;
    waiting_.push_back(operation);
    ++size_;
    slow_count_ += is_slow(operation) ? 1 : 0;
  }
  /// `acknowledge`, `result` or `refuse`. False for a violation.
  bool on_answer(const wire::Header& header, Bytes bytes, size_t body_bytes);

  size_t size() const { return size_; }
  /// Whether one of them could be overtaken: a slow read, or an offered write.
  bool has_slow() const { return slow_count_ != 0; }
  /// Such a write is always the last.
  bool has_offered_write() const { return has_slow() && waiting_.back().is_offered_write(); }
  /// Takes that write back, to be sent in frames after all.
  Operation& take_offered_write();
  /// The target may no longer copy the reads, or the writes, itself. It goes on in frames.
  void revoke_offers(Request::Kind kind);
  Operation& front() { return waiting_.front(); }
  Operation& back() { return waiting_.back(); }
  void end_front(link::Failure failure);
  template <typename Visit>
  void for_each(Visit visit) {
    std::for_each(waiting_.begin(), waiting_.end(), visit);
  }

 private:
  Room room() override { return front().result.at(front().answered); }
  void advance(size_t bytes) override;
  void refuse_front(wire::AccessError error);
  static bool is_slow(const Operation& operation) { return operation.is_slow_read() || operation.offer; }
  void leave(Operation& operation);
  void end_bulk(Operation& operation);

  size_t slow_count_ = 0;
  size_t size_ = 0;
  List<Operation, Queued> waiting_;
  Channel& channel_;
  Operations& operations_;
};

}  // namespace weft::core
