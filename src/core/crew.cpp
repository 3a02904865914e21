#include "core/crew.hpp"

#include <algorithm>

#include "core/worker.hpp"

namespace weft::core {
namespace {

// Touching a worker that another thread polls takes its cache lines, and its lock's bias.
constexpr int idles_between_looks = 2048;
constexpr int idles_between_helping = 16;

}  // namespace

void Crew::add(Worker& worker) {
  const std::lock_guard lock(lock_);
  const auto found =
      std::find_if(members_.begin(), members_.end(), [&](const Member& one) { return one.worker == &worker; });
  if (found != members_.end()) {
    ++found->count;
  } else {
    members_.push_back({&worker, 1});
  }
}

void Crew::remove(Worker& worker) {
  const std::lock_guard lock(lock_);
  for (Member& member : members_) {
    member.count -= member.worker == &worker ? 1 : 0;
  }
  std::erase_if(members_, [](const Member& member) { return member.count == 0; });
}

[[gnu::flatten]] bool Crew::progress() {
  const std::unique_lock lock(lock_, std::try_to_lock);
  if (!lock) [[unlikely]] {
    return false;
  }
  bool worked = false;
  for (const Member& member : members_) {
    worked |= member.worker->progress();
  }
  if (worked) {
    idler_.on_work();
  }
  return worked;
}

void Crew::idle() {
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

void Crew::hand_over() {
  domain_.attend();
  const std::lock_guard lock(lock_);
  for (const Member& member : members_) {
    member.worker->hand_over();
  }
}

void Domain::add(Worker& worker, bool is_target) {
  everyone_.add(worker);
  ++worker_count_;
  if (is_target) {
    targets_.add(worker);
  }
}

void Domain::remove(Worker& worker) {
  targets_.remove(worker);
  everyone_.remove(worker);
  --worker_count_;
}

void Domain::attend() {
  if (!attended_.load() && !attended_.exchange(true)) {
    everyone_.hand_over();
  }
}

void Domain::close_region(const Region& region) {
  if (regions.remove(region)) {
    const std::lock_guard lock(everyone_.lock_);
    for (const Crew::Member& member : everyone_.members_) {
      member.worker->forget(region);
    }
  }
}

[[gnu::noinline]] int Domain::help_another(const Crew& own) {
  if (worker_count_.load(std::memory_order_relaxed) <= own.members_.size()) {
    return idles_between_helping;
  }
  const std::unique_lock lock(everyone_.lock_, std::try_to_lock);
  if (!lock || everyone_.members_.empty()) {
    return idles_between_helping;
  }
  Crew::Member& member = everyone_.members_[++next_to_help_ % everyone_.members_.size()];
  if (std::any_of(own.members_.begin(), own.members_.end(),
                  [&](const Crew::Member& one) { return one.worker == member.worker; })) {
    return 1;
  }
  if (const uint64_t polls = member.worker->polls(); std::exchange(member.polls_seen, polls) != polls) {
    return idles_between_looks;
  }
  const bool worked = member.worker->progress();
  member.polls_seen = member.worker->polls();
  return worked ? 1 : idles_between_helping;
}

}  // namespace weft::core
