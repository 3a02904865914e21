#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>

#include "link/options.hpp"

namespace weft::link {

/// How often the service looks at a worker: quickly while bytes are held, slowly for some ticks after any work, and
/// then not at all. If want_ticks(), want_quick_ticks() or set_ticking() returns true, the caller must wake the
/// service.
class TickPace {
 public:
  // Under the worker's lock.
  bool want_ticks() {
    quiet_ticks_ = 0;
    return !is_ticking_.load(std::memory_order_relaxed) && !is_ticking_.exchange(true);
  }
  bool want_quick_ticks() {
    return quick_ticks_.load(std::memory_order_relaxed) != quick_ticks_max &&
           quick_ticks_.exchange(quick_ticks_max) == 0 && is_ticking();
  }
  /// Counts one tick, in which there was work or not.
  void count_tick(bool had_work) { quiet_ticks_ = had_work ? 0 : std::min(quiet_ticks_ + 1, quiet_ticks_max); }
  void note_work() { quiet_ticks_ = 0; }
  bool was_busy_lately() const { return quiet_ticks_ < quiet_ticks_max; }
  /// True if ticks start with this.
  bool set_ticking(bool is_ticking) { return !is_ticking_.exchange(is_ticking) && is_ticking; }

  bool is_ticking() const { return is_ticking_.load(); }

  // Only the service thread calls these.
  /// The time until the next tick, after one at which the application was polling.
  Duration after_asking() {
    interval_ = std::min(2 * interval_, quick_tick);
    int left = quick_ticks_.load();
    return left != 0 && (!quick_ticks_.compare_exchange_strong(left, left - 1) || left > 1) ? interval_ : slow_tick;
  }
  /// The time until the next tick, after one at which the service polled. That poll has sent all held bytes. The caller
  /// holds the worker's lock.
  Duration after_standing_in(bool is_automatic) {
    interval_ = is_automatic && quiet_ticks_ == 0 ? quickest_tick : quick_tick;
    quick_ticks_.store(is_automatic ? quick_ticks_max : 0);
    return is_automatic ? quick_tick : slow_tick;
  }
  Duration interval() const { return interval_; }

 private:
  // Held bytes leave within two quick ticks. After the service has found work, it looks sooner for a while.
  static constexpr Duration quick_tick = 1ms;
  static constexpr Duration quickest_tick = 125us;
  // A tick takes a few percent of a millisecond from an application that shares the core.
  static constexpr Duration slow_tick = 5ms;
  static constexpr int quick_ticks_max = 4;
  // Starting the ticks costs the application a system call, so they outlast a short pause.
  static constexpr int quiet_ticks_max = 8;

  std::atomic<bool> is_ticking_ = false;
  std::atomic<int> quick_ticks_ = 0;  ///< How many more must be quick.
  int quiet_ticks_ = 0;
  Duration interval_ = quick_tick;
};

}  // namespace weft::link
