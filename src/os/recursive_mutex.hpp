#pragma once

#include <atomic>
#include <mutex>

#include "os/cpu.hpp"

namespace weft::os {

/// A recursive mutex that a forked child can unlock. The standard one knows its owner by a thread id, which the child
/// does not share.
class RecursiveMutex {
 public:
  void lock() {
    if (owner_.load(std::memory_order_relaxed) != this_thread()) {
      mutex_.lock();
      owner_.store(this_thread(), std::memory_order_relaxed);
    }
    ++depth_;
  }

  void unlock() {
    if (--depth_ == 0) {
      owner_.store(nullptr, std::memory_order_relaxed);
      mutex_.unlock();
    }
  }

 private:
  std::mutex mutex_;
  std::atomic<const void*> owner_ = nullptr;
  int depth_ = 0;
};

}  // namespace weft::os
