#pragma once

#include <array>
#include <memory>
#include <unordered_set>

#include "core/completion/completion_sink.hpp"

namespace weft::core {

/// What an endpoint's counter may be bound to.
enum class CounterEvent : uint8_t { send, receive, write, read, remote_write, remote_read };

/// Everything through which one context tells its application: two completion queues, six counters, and the account of
/// lost sends that closing reports.
class Completions {
 public:
  /// Completed sends that were lost.
  struct Loss {
    size_t sends = 0;
    link::Failure cause;
  };

  CompletionSink& sends() { return sends_; }
  CompletionSink& receives() { return receives_; }
  Counter* counter(CounterEvent event) const { return counters_[static_cast<size_t>(event)].get(); }

  void bind(bool sending, std::shared_ptr<CompletionQueue> queue);
  void bind(CounterEvent event, std::shared_ptr<Counter> counter);
  /// Called on a shared receive context, for each endpoint that uses it. An endpoint without a receive queue or counter
  /// gets the shared context's. A shared context without a queue gets its first endpoint's, for cancelled receives.
  void share_with(Completions& endpoint);
  /// One direction reports to nobody any more.
  void detach(bool sending);
  /// Nothing is reported any more, not even to the counters of deferred work.
  void close();
  bool is_closed() const { return is_closed_; }

  /// Whether anybody is to hear that this message was sent.
  bool has_listener(const CompletionRequest& request) const {
    return request.entry || request.counter != nullptr || counter(CounterEvent::send) != nullptr;
  }
  void report_transmit(Request::Kind kind, const CompletionRequest& request, uint64_t tag, size_t size,
                       link::Failure failure);
  [[gnu::always_inline]] void report_receive(const CompletionRequest& request, const Completion& completion) {
    receives_.report(request, completion, counter(CounterEvent::receive), completion.size);
  }
  /// A send that has ended already, and was counted then, has not arrived after all. An endpoint with no queue for its
  /// sends hears of it on its receiving side, where it may be waiting for the reply.
  void report_lost_send(link::Failure failure);
  /// Messages that were on their way here are lost. A counter is told only if there is no queue.
  void report_lost_input(link::Failure failure) {
    report_receive({.counted = !receives_.queue()}, {.flags = FI_RECV, .failure = failure});
  }
  /// How many operations have ended in an error.
  uint64_t errors() const { return sends_.errors() + receives_.errors(); }
  /// Whether the application sleeps until something is reported here.
  bool has_sleeper() const;

  // An application that reads any error after a loss has been told of it. Any other loss is kept for closing.
  void note_loss(Loss loss);
  /// The context is closing or shutting down, so every loss from now on is kept.
  void begin_leaving();
  bool is_leaving() const { return is_leaving_; }
  Loss take_loss() { return std::exchange(loss_, {}); }

  /// Keeps a counter alive that some CompletionRequest points to.
  void retain(const std::shared_ptr<Counter>& counter) { retained_.insert(counter); }
  bool retains_many() const { return retained_.size() > 2 * retained_kept_ + 16; }
  /// Lets go of those that the application has closed, unless an operation still needs them.
  void release_counters(const std::unordered_set<const Counter*>& needed);

 private:
  void review_loss();

  CompletionSink sends_;
  CompletionSink receives_;
  std::array<std::shared_ptr<Counter>, 6> counters_;
  bool is_closed_ = false;
  bool is_leaving_ = false;
  Loss loss_;
  uint64_t errors_read_ = 0;  ///< At the last review_loss().
  std::unordered_set<std::shared_ptr<Counter>> retained_;
  size_t retained_kept_ = 0;  ///< By the last release_counters().
};

}  // namespace weft::core
