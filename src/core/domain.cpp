#include "core/domain.hpp"

#include <algorithm>
#include <thread>

namespace weft::core {
namespace {

// Touching a worker that another thread polls takes its cache lines, and its lock's bias.
constexpr int idles_between_looks = 2048;
constexpr int idles_between_helping = 16;

}  // namespace

void Domain::add(Worker& worker, bool is_target) {
  {
    // A shared worker that had no running context has not been told of the regions that were closed meanwhile.
    const std::lock_guard lock(everyone_.lock_);
    if (!everyone_.contains(worker)) {
      const std::lock_guard worker_lock(*worker.lock());
      worker.regions().clear();
    }
    worker_count_ = everyone_.add_locked(worker);
  }
  if (is_target) {
    targets_.add(worker);
  }
  if (is_attended()) {
    worker.hand_over();
  }
}

void Domain::remove(Worker& worker, bool is_target) {
  if (is_target) {
    targets_.remove(worker);
  }
  worker_count_ = everyone_.remove(worker);
}

// Contexts that are polled together share a worker, which finds all their arrivals in one system call. Others get their
// own, so that threads do not meet at a lock, up to a few workers for each core. The peers of one worker can read each
// other's frames in its shared segment, so contexts with different keys never share.
std::shared_ptr<Worker> Domain::connected_worker(const std::shared_ptr<link::Service>& service, const Config& config,
                                                 const void* affinity, std::shared_ptr<os::BiasedLock> lock) {
  constexpr size_t workers_a_core = 4;
  const Needs needs{config.auth, config.link.cross_memory, lock.get(), os::Descriptor::generation()};
  const std::lock_guard service_lock(service->mutex());
  std::erase_if(shared_workers_, [](const SharedWorker& one) { return one.worker.expired(); });
  std::vector<std::shared_ptr<Worker>> candidates;
  for (const SharedWorker& one : shared_workers_) {
    if (auto worker = one.needs == needs ? one.worker.lock() : nullptr) {
      if (one.affinity == affinity) {
        return worker;
      }
      candidates.push_back(std::move(worker));
    }
  }
  if (candidates.size() >= workers_a_core * std::max(std::thread::hardware_concurrency(), 1U)) {
    // The same affinity gives the same choice. The odd number keeps the alignment of its address out of that.
    return candidates[reinterpret_cast<uintptr_t>(affinity) % 65521 % candidates.size()];
  }
  auto worker =
      Worker::make(service, config.link, regions, lock ? std::move(lock) : std::make_shared<os::BiasedLock>());
  shared_workers_.push_back({worker, affinity, needs});
  return worker;
}

void Domain::attend() {
  if (!attended_.load() && !attended_.exchange(true)) {
    everyone_.hand_over();
  }
}

void Domain::close_region(const Region& region) {
  if (regions.remove(region)) {
    const std::lock_guard lock(everyone_.lock_);
    for (const ProgressSet::Member& member : everyone_.members_) {
      member.worker->forget(region);
    }
  }
}

[[gnu::noinline]] int Domain::help_another(const ProgressSet& own) {
  if (worker_count_.load(std::memory_order_relaxed) <= own.members_.size()) {
    return idles_between_helping;
  }
  const std::unique_lock lock(everyone_.lock_, std::try_to_lock);
  if (!lock || everyone_.members_.empty()) {
    return idles_between_helping;
  }
  ProgressSet::Member& member = everyone_.members_[++next_to_help_ % everyone_.members_.size()];
  if (own.contains(*member.worker)) {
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
