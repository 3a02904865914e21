#include "os/biased_lock.hpp"

#include <gtest/gtest.h>

#include <chrono>
#include <thread>

namespace weft::os {
namespace {

// The visitors pause for long enough that the habitual user wins the bias back between their visits.
TEST(BiasedLock, ExcludesWhileItsBiasComesAndGoes) {
  BiasedLock::prepare();
  constexpr uint64_t visits = 300;
  BiasedLock lock;
  volatile uint64_t total = 0;
  const auto add_slowly = [&] {
    for (int step = 0; step < 20; ++step) {
      total = total + 1;
    }
  };
  std::atomic<int> visitors = 2;
  const auto visit = [&](bool waits) {
    for (uint64_t count = 0; count < visits;) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      if (const auto held = waits ? std::unique_lock(lock) : std::unique_lock(lock, std::try_to_lock)) {
        add_slowly();
        ++count;
      }
    }
    --visitors;
  };
  uint64_t turns = 0;
  {
    const std::jthread waiting(visit, true);
    const std::jthread trying(visit, false);
    for (; visitors != 0; ++turns) {
      if (turns % 2048 == 0) {
        std::this_thread::yield();
      }
      const std::lock_guard held(lock);
      add_slowly();
    }
  }
  EXPECT_EQ(uint64_t{total}, 20 * (turns + 2 * visits));
}

}  // namespace
}  // namespace weft::os
