#pragma once

#include <atomic>

#include "os/clock.hpp"

namespace weft::os {

/// Gives the core away from a polling loop, as often as that turns out to be of use to somebody.
class Idler {
 public:
  /// Counts a poll that found nothing. True if the caller should now let go of its locks and yield.
  bool is_time_to_yield() {
    const int count = empty_polls_.load(std::memory_order_relaxed) + 1;
    const bool is_time = count % uninterrupted >= interval_.load(std::memory_order_relaxed);
    empty_polls_.store(is_time ? uninterrupted : count, std::memory_order_relaxed);
    if (is_time) {
      count_waiting(count > uninterrupted);
    }
    return is_time;
  }
  void on_work() { empty_polls_.store(0, std::memory_order_relaxed); }
  void yield();

  /// For how long this process's threads have polled in vain. Waits of some microseconds are missed.
  static Duration waiting_time();

 private:
  /// Added to the count while nothing has happened since it was last time to yield.
  static constexpr int uninterrupted = 1 << 20;

  void count_waiting(bool was_uninterrupted);

  std::atomic<int> empty_polls_ = 0;  ///< Threads that share an idler may lose counts, which does no harm.
  std::atomic<int> interval_ = 64;
  std::atomic<long> switches_ = 0;  ///< How often the thread had lost its core, as of the last call of yield().
  std::atomic<Time> last_time_{};
};

}  // namespace weft::os
