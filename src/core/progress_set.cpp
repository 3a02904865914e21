#include "core/progress_set.hpp"

#include <algorithm>

#include "core/domain.hpp"

namespace weft::core {

size_t ProgressSet::add(Worker& worker) {
  const std::lock_guard lock(lock_);
  return add_locked(worker);
}

bool ProgressSet::contains(const Worker& worker) const {
  return std::any_of(members_.begin(), members_.end(), [&](const Member& one) { return one.worker == &worker; });
}

size_t ProgressSet::add_locked(Worker& worker) {
  const auto found =
      std::find_if(members_.begin(), members_.end(), [&](const Member& one) { return one.worker == &worker; });
  if (found != members_.end()) {
    ++found->count;
  } else {
    members_.push_back({&worker, 1});
  }
  return count_members();
}

size_t ProgressSet::remove(Worker& worker) {
  const std::lock_guard lock(lock_);
  for (Member& member : members_) {
    member.count -= member.worker == &worker ? 1 : 0;
  }
  std::erase_if(members_, [](const Member& member) { return member.count == 0; });
  return count_members();
}

size_t ProgressSet::count_members() {
  only_worker_ = members_.size() == 1 ? members_.front().worker : nullptr;
  return members_.size();
}

[[gnu::flatten]] bool ProgressSet::progress() {
  return progress([](Worker& worker) { return worker.progress(); });
}

[[gnu::noinline]] bool ProgressSet::progress_each() {
  bool worked = false;
  for (const Member& member : members_) {
    worked |= member.worker->progress();
  }
  return worked;
}

[[gnu::noinline]] void ProgressSet::idle() {
  domain_.triggers.run();
  std::unique_lock lock(lock_, std::try_to_lock);
  if (lock) [[likely]] {
    if (--idles_until_helping_ <= 0) [[unlikely]] {
      idles_until_helping_ = domain_.help_another(*this);
    }
    if (!idler_.is_time_to_yield()) [[likely]] {
      return;
    }
    lock.unlock();
  }
  idler_.yield();
}

void ProgressSet::hand_over() {
  domain_.attend();
  const std::lock_guard lock(lock_);
  for (const Member& member : members_) {
    member.worker->hand_over();
  }
}

}  // namespace weft::core
