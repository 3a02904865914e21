#pragma once

#include <algorithm>
#include <atomic>
#include <thread>

#include "os/clock.hpp"

namespace weft::os {

/// Gives the core away from a polling loop, as often as that turns out to be of use to somebody.
class Idler {
 public:
  /// Counts a poll that found nothing. True if the caller should now let go of its locks and yield.
  bool is_time_to_yield() {
    empty_polls_ = empty_polls_ + 1 < interval_.load(std::memory_order_relaxed) ? empty_polls_ + 1 : 0;
    return empty_polls_ == 0;
  }
  void on_work() { empty_polls_ = 0; }

  /// A yield pays when the core goes to others that poll and yield too. One that returns at once found nobody, and one
  /// that lasts a time slice found somebody computing; after either, the next can be further off.
  void yield() {
    using namespace std::chrono_literals;
    const Time before = Clock::now();
    std::this_thread::yield();
    const Duration away = Clock::now() - before;
    const int interval = interval_.load(std::memory_order_relaxed);
    const int next = away > 2ms ? interval_beside_computing : away > 2us ? interval / 32 : 2 * interval;
    interval_.store(std::clamp(next, 1, interval_max), std::memory_order_relaxed);
  }

 private:
  static constexpr int interval_max = 1024;
  // Short enough that pollers which all wait this long do not take each other for computing.
  static constexpr int interval_beside_computing = 256;

  int empty_polls_ = 0;
  std::atomic<int> interval_ = 64;
};

}  // namespace weft::os
