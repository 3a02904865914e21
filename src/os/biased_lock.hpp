#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "os/cpu.hpp"

namespace weft::os {

/// A mutex that costs its habitual user two plain stores.
///
/// A locked instruction waits for all earlier stores, so a plain mutex would make every send wait until the previous
/// one's cache line has come back from the reader. The first thread to take this lock many times in a row becomes its
/// favourite for good. While the bias stands, the favourite only raises a flag. Anyone else takes the mutex, withdraws
/// the bias and pays for both sides' fence with membarrier.
class BiasedLock {
 public:
  void lock() {
    if (!enter_biased()) [[unlikely]] {
      lock_unbiased();
    }
  }

  bool try_lock() {
    if (enter_biased()) [[likely]] {
      return true;
    }
    return try_unbiased();
  }

  void unlock() {
    if (!by_mutex_) [[likely]] {
      leave_biased();
    } else {
      release_mutex();
    }
  }

  /// For a fast path that makes no call. It fails for any thread but the favourite, and while the bias is withdrawn.
  [[gnu::always_inline]] bool enter_biased() {
    const void* const self = this_thread();
    if (bias_.load(std::memory_order_relaxed) != self) [[unlikely]] {
      return false;
    }
    inside_.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);  // The membarrier in take_over makes this a real fence.
    if (bias_.load(std::memory_order_relaxed) == self) [[likely]] {
      return true;
    }
    leave_biased();
    return false;
  }
  void leave_biased() { inside_.store(false, std::memory_order_release); }  // Pairs with the wait in take_over.

  /// Lets locks be biased in this process. It is quickest while the process has one thread.
  static void prepare();
  /// Keeps the calling thread, a mere helper, from becoming any lock's favourite.
  static void never_favour_this_thread();

 private:
  void lock_unbiased();
  bool try_unbiased();
  bool take_over(bool wait);
  void release_mutex();

  std::atomic<const void*> bias_ = nullptr;
  std::atomic<bool> inside_ = false;
  bool by_mutex_ = false;
  uint32_t streak_ = 0;
  const void* last_user_ = nullptr;
  const void* favourite_ = nullptr;
  std::mutex mutex_;
};

}  // namespace weft::os
