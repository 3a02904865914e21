#include "os/alarm.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <utility>

namespace weft::os {

Alarm::Alarm(bool with_descriptor) : armed_(with_descriptor) {
  if (with_descriptor) {
    event_.emplace();
  }
}

uint64_t Alarm::arm() {
  const std::lock_guard lock(mutex_);
  armed_.store(true);
  return rings_;
}

void Alarm::arm_descriptor() {
  const std::lock_guard lock(mutex_);
  armed_.store(true);
  is_descriptor_armed_.store(true);
  if (std::exchange(raised_, false)) {
    event_->clear();
  }
}

void Alarm::wake() {
  const std::lock_guard lock(mutex_);
  armed_.store(false);
  is_descriptor_armed_.store(false);
  ++rings_;
  if (event_ && !std::exchange(raised_, true)) {
    event_->raise();
  }
  syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

// With a time limit, however far off, a handler interrupts the wait even under SA_RESTART, as it does poll().
Alarm::Waking Alarm::sleep(uint64_t ticket, Time deadline) {
  const int64_t nanoseconds = std::chrono::nanoseconds(deadline.time_since_epoch()).count();
  const timespec until{.tv_sec = nanoseconds / 1'000'000'000, .tv_nsec = nanoseconds % 1'000'000'000};
  bool is_interrupted = false;
  ++sleepers_;
  while (rings_ == ticket && !is_interrupted && Clock::now() < deadline) {
    is_interrupted = syscall(SYS_futex, &rings_, FUTEX_WAIT_BITSET_PRIVATE, static_cast<uint32_t>(ticket), &until,
                             nullptr, FUTEX_BITSET_MATCH_ANY) != 0 &&
                     errno == EINTR;
  }
  --sleepers_;
  return is_interrupted ? Waking::signal : rings_ != ticket ? Waking::ring : Waking::deadline;
}

}  // namespace weft::os
