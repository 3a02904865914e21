#pragma once

#include <atomic>

namespace weft::os {

/// Gives the core away from a polling loop, as often as that turns out to be of use to somebody.
class Idler {
 public:
  /// Counts a poll that found nothing. True if the caller should now let go of its locks and yield.
  bool is_time_to_yield() {
    const int count = empty_polls_.load(std::memory_order_relaxed) + 1;
    const bool is_time = count >= interval_.load(std::memory_order_relaxed);
    empty_polls_.store(is_time ? 0 : count, std::memory_order_relaxed);
    return is_time;
  }
  void on_work() { empty_polls_.store(0, std::memory_order_relaxed); }
  void yield();

 private:
  std::atomic<int> empty_polls_ = 0;  ///< Threads that share an idler may lose counts, which does no harm.
  std::atomic<int> interval_ = 64;
  std::atomic<long> switches_ = 0;  ///< How often the thread had lost its core, as of the last call of yield().
};

}  // namespace weft::os
