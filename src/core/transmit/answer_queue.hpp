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
    slow_reads_ += operation.is_slow_read() ? 1 : 0;
  }
  /// `acknowledge`, `result` or `refuse`. False for a violation.
  bool on_answer(const wire::Header& header, Bytes bytes);

  size_t size() const { return size_; }
  bool has_slow_reads() const { return slow_reads_ != 0; }
  Operation& front() { return waiting_.front(); }
  void end_front(link::Failure failure);
  template <typename Visit>
  void for_each(Visit visit) {
    std::for_each(waiting_.begin(), waiting_.end(), visit);
  }

 private:
  Room room() override { return front().result.at(front().answered); }
  void advance(size_t bytes) override;
  void refuse_front(wire::AccessError error);

  size_t slow_reads_ = 0;
  size_t size_ = 0;
  List<Operation, Queued> waiting_;
  Channel& channel_;
  Operations& operations_;
};

}  // namespace weft::core
