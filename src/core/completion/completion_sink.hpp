#pragma once

#include <cassert>
#include <memory>

#include "core/completion/completion_queue.hpp"
#include "core/completion/counter.hpp"
#include "core/protocol/request.hpp"

namespace weft::core {

/// Where one direction of a context reports. It keeps a stock of reserved entries, so that reporting cannot fail.
class CompletionSink {
 public:
  CompletionSink() = default;
  CompletionSink(const CompletionSink&) = delete;
  ~CompletionSink() { bind(nullptr); }

  void bind(std::shared_ptr<CompletionQueue> queue);
  const std::shared_ptr<CompletionQueue>& queue() const { return queue_; }

  /// How many operations have ended in an error, and how many error entries the application has read.
  uint64_t errors() const { return errors_; }
  uint64_t errors_read() const { return queue_ ? queue_->errors_read() : 0; }

  /// Keeps an entry for each of this many receives too, since a peer's death may end them at any time.
  void provide_for(const size_t* posted) { posted_ = posted != nullptr ? posted : &none; }

  /// Makes sure of an entry for the next report, or throws.
  void ensure() {
    if (!is_stocked()) [[unlikely]] {
      restock();
    }
  }
  bool is_stocked() const { return stock_ > held_ + *posted_; }
  /// Sets an entry aside for a later report, or throws.
  void hold() {
    ensure();
    ++held_;
  }
  /// Comes just before that report.
  void release() {
    assert(held_ != 0);
    --held_;
  }

  /// Ends an operation: its entry, if it gets one, and then its counts.
  [[gnu::always_inline]] void report(const CompletionRequest& request, const Completion& completion,
                                     Counter* endpoint_counter, size_t bytes) {
    const bool failed = static_cast<bool>(completion.failure);
    if (failed) [[unlikely]] {
      ++errors_;
    }
    if (request.entry || failed) {
      push(completion);
    }
    // A message from a stranger has arrived all the same.
    const bool counts_as_error = failed && completion.failure.code != FI_EADDRNOTAVAIL;
    if (endpoint_counter != nullptr && request.counted && endpoint_counter != request.counter) {
      endpoint_counter->count(bytes, counts_as_error);
    }
    if (request.counter != nullptr) [[unlikely]] {
      request.counter->count(bytes, counts_as_error);
    }
  }

  /// The same as push() without a call, or false if that takes one.
  [[gnu::always_inline]] bool try_push(const Completion& completion) {
    const bool has_pushed = stock_ > held_ && queue_->try_push(completion);  // Only a queue gives stock.
    stock_ -= has_pushed ? 1 : 0;
    return has_pushed;
  }
  [[gnu::always_inline]] void push(const Completion& completion) {
    if (queue_ && (stock_ > held_ || make_up_for(completion.failure.code))) [[likely]] {
      --stock_;
      queue_->push(completion);
    }
  }

 private:
  static constexpr size_t none = 0;

  void restock();
  bool make_up_for(int code);

  std::shared_ptr<CompletionQueue> queue_;
  size_t stock_ = 0;
  size_t held_ = 0;
  size_t batch_ = 1;  ///< How many spare entries the last restock() took.
  uint64_t errors_ = 0;
  const size_t* posted_ = &none;
};

}  // namespace weft::core
