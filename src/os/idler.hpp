#pragma once

#include <atomic>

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
  void yield();

 private:
  int empty_polls_ = 0;
  std::atomic<int> interval_ = 64;
  std::atomic<long> switches_ = 0;  ///< How often the thread had lost its core, as of the last call of yield().
};

}  // namespace weft::os
