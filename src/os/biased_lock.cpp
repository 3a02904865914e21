#include "os/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace weft::os {
namespace {

using namespace std::chrono_literals;

// Withdrawing the bias takes a few microseconds, about what this many unbiased calls lose.
constexpr uint32_t streak_for_bias = 512;

std::atomic<bool> bias_allowed = false;
thread_local bool is_helper = false;

void fence_all_threads() {
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0) {
    // A seccomp filter came after prepare(). A scheduler tick empties every store buffer too, and no bias returns.
    bias_allowed.store(false, std::memory_order_relaxed);
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace

void BiasedLock::prepare() {
  bias_allowed = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void BiasedLock::never_favour_this_thread() { is_helper = true; }

[[gnu::noinline]] void BiasedLock::lock_unbiased() {
  mutex_.lock();
  take_over(true);
}

[[gnu::noinline]] bool BiasedLock::try_unbiased() {
  if (inside_.load(std::memory_order_relaxed) || !mutex_.try_lock()) {
    return false;
  }
  if (!take_over(false)) {
    mutex_.unlock();
    return false;
  }
  return true;
}

bool BiasedLock::take_over(bool wait) {
  if (bias_.load(std::memory_order_relaxed) != nullptr) {
    bias_.store(nullptr, std::memory_order_relaxed);
    fence_all_threads();
  }
  for (int turns = 0; inside_.load(std::memory_order_acquire); ++turns) {
    if (!wait) {
      return false;
    }
    if (turns < 100) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(50us);
    }
  }
  by_mutex_ = true;
  return true;
}

[[gnu::noinline]] void BiasedLock::release_mutex() {
  const void* const self = this_thread();
  by_mutex_ = false;
  streak_ = last_user_ == self ? streak_ + 1 : 0;
  last_user_ = self;
  // There is only ever one favourite: a former one might still be about to write `inside_`.
  if (streak_ == streak_for_bias && (favourite_ == nullptr || favourite_ == self) && !is_helper &&
      bias_allowed.load(std::memory_order_relaxed)) {
    favourite_ = self;
    last_user_ = nullptr;
    bias_.store(self, std::memory_order_relaxed);
  }
  mutex_.unlock();
}

}  // namespace weft::os
