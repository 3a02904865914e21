#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "link/progress/service.hpp"

namespace weft::core {

class Counter;

/// A domain's work that waits for counters. A counter reaches its threshold under some worker's lock, so the work
/// starts afterwards: from the application's next call, or from the service.
class Triggers {
 public:
  struct Trigger {
    const void* endpoint;  ///< Null for an operation on a counter.
    const void* context;
    const Counter* affected;  ///< Another counter that the work needs.
    /// Starts the work; or, with true, reports that it was cancelled.
    std::function<void(bool)> act;
    bool is_deferred = true;  ///< It is of the deferred work queue, and no endpoint's own operation.
  };
  using Filter = std::function<bool(const Counter&, const Trigger&)>;

  Triggers();
  ~Triggers();

  void add(const std::shared_ptr<link::Service>& service, Counter& counter, uint64_t threshold, Trigger trigger);
  /// Drops up to `most` of the triggers that `filter` picks. Returns how many.
  size_t cancel(const Filter& filter, bool report, size_t most = SIZE_MAX);
  bool any(const Filter& filter);

  /// A counter has reached what it was watched for.
  void signal();
  /// Starts what is due. The caller holds no worker's lock.
  void run() {
    if (signalled_.load(std::memory_order_relaxed)) [[unlikely]] {
      run_due();
    }
  }

  /// The same, but looks at every counter, and waits for another thread that is at it.
  void review();

 private:
  class Runner;
  using Queue = std::multimap<uint64_t, Trigger>;  ///< Equal thresholds keep their order.

  static void take_due(Counter& counter, Queue& queue, Queue& due);
  void run_due();

  std::atomic<bool> signalled_ = false;
  std::mutex mutex_;
  std::map<Counter*, Queue> waiting_;
  std::shared_ptr<link::Service> service_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace weft::core
