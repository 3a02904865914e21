#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "os/clock.hpp"
#include "os/polling.hpp"

namespace weft::os {

/// Wakes whoever sleeps on a queue or counter, and costs one load while nobody does.
///
/// A sleeper arms it, checks its condition under the object's lock, and sleeps. The object rings it under that lock.
class Alarm {
 public:
  /// With a descriptor, the application can sleep in its own poll().
  explicit Alarm(bool with_descriptor);

  /// Returns a ticket for sleep().
  uint64_t arm();
  /// The same for a sleeper on the descriptor. Others leave that as it is, lest they take this one's wake-up.
  void arm_descriptor();
  bool is_armed() const { return armed_.load(std::memory_order_relaxed); }
  void ring() {
    if (is_armed()) [[unlikely]] {
      wake();
    }
  }
  enum class Waking { ring, deadline, signal };
  /// Sleeps until the first ring after the ticket was drawn, until the deadline, or until a signal handler has run.
  Waking sleep(uint64_t ticket, Time deadline);
  /// Whether a thread is asleep here, or has said that it is going to sleep on the descriptor.
  bool has_sleeper() const { return sleepers_.load() != 0 || is_descriptor_armed_.load(); }

  /// Readable from a ring until the next arm_descriptor(); -1 if there is none.
  int descriptor() const { return event_ ? event_->get() : -1; }

 private:
  void wake();

  std::atomic<bool> armed_;
  /// A futex. A condition variable could not be destroyed by a signal handler that interrupts its sleeper and exits.
  std::atomic<uint32_t> rings_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> is_descriptor_armed_ = false;
  std::mutex mutex_;
  std::optional<Event> event_;
  bool raised_ = false;
};

}  // namespace weft::os
