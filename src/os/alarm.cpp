#include "os/alarm.hpp"

namespace weft::os {

Alarm::Alarm(bool with_descriptor) : armed_(with_descriptor) {
  if (with_descriptor) {
    event_.emplace();
  }
}

uint64_t Alarm::arm() {
  const std::lock_guard lock(mutex_);
  if (!armed_.exchange(true) && event_) {
    event_->clear();
  }
  return rings_;
}

void Alarm::wake() {
  const std::lock_guard lock(mutex_);
  armed_.store(false);
  ++rings_;
  if (event_) {
    event_->raise();
  }
  rung_.notify_all();
}

bool Alarm::sleep(uint64_t ticket, Time deadline) {
  std::unique_lock lock(mutex_);
  return rung_.wait_until(lock, deadline, [&] { return rings_ != ticket; });
}

}  // namespace weft::os
