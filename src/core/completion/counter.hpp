#pragma once

#include <atomic>
#include <memory>

#include "core/completion/triggers.hpp"
#include "os/alarm.hpp"
#include "os/biased_lock.hpp"

namespace weft::core {

/// Counts operations that have ended, well and badly; or the bytes of the former.
class Counter {
 public:
  Counter(std::shared_ptr<os::Alarm> alarm, Triggers& triggers, bool counts_bytes)
      : counts_bytes_(counts_bytes), alarm_(std::move(alarm)), triggers_(triggers) {}

  /// Whoever sees a count sees the data that it stands for: these pair with change().
  uint64_t successes() const { return successes_.load(std::memory_order_acquire); }
  uint64_t errors() const { return errors_.load(std::memory_order_acquire); }

  /// One operation has ended.
  void count(size_t bytes, bool failed) { add(counts_bytes_ && !failed ? bytes : 1, failed); }
  void add(uint64_t amount, bool failed) { change(failed, amount, true); }
  void set(uint64_t value, bool failed) { change(failed, value, false); }

  /// Has the triggers told once successes and errors together reach `threshold`.
  void watch_for(uint64_t threshold) {
    const std::lock_guard lock(lock_);
    threshold_ = threshold;
    check_threshold();
  }

  bool has_sleeper() const { return alarm_->has_sleeper(); }

  /// For a sleeper that has armed the alarm: a change that the counts read next do not show will ring it.
  void synchronize() { const std::lock_guard lock(lock_); }

 private:
  void change(bool failed, uint64_t amount, bool relative) {
    std::atomic<uint64_t>& count = failed ? errors_ : successes_;
    const std::lock_guard lock(lock_);
    count.store((relative ? count.load(std::memory_order_relaxed) : 0) + amount, std::memory_order_release);
    check_threshold();
    alarm_->ring();
  }

  void check_threshold() {
    if (threshold_ != UINT64_MAX && successes() + errors() >= threshold_) [[unlikely]] {
      threshold_ = UINT64_MAX;
      triggers_.signal();
    }
  }

  std::atomic<uint64_t> successes_ = 0;
  std::atomic<uint64_t> errors_ = 0;
  uint64_t threshold_ = UINT64_MAX;
  bool counts_bytes_;
  std::shared_ptr<os::Alarm> alarm_;
  Triggers& triggers_;
  os::BiasedLock lock_;
};

}  // namespace weft::core
