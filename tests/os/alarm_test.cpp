#include "os/alarm.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <optional>

namespace weft::os {
namespace {

// OpenSHMEM closes its counters at exit, which a handler for SIGTERM may call in the middle of a wait.
TEST(Alarm, CanBeDestroyedByAHandlerThatInterruptsItsSleeper) {
  static std::optional<Alarm> alarm;
  const auto sleep_until_interrupted = [] {
    std::signal(SIGALRM, [](int) {
      alarm.reset();  // NOLINT(bugprone-signal-handler): that is the point.
      _exit(0);
    });
    alarm.emplace(false);
    ualarm(50'000, 0);
    alarm->sleep(alarm->arm(), Clock::now() + std::chrono::seconds(10));
    _exit(1);
  };
  EXPECT_EXIT(sleep_until_interrupted(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace weft::os
