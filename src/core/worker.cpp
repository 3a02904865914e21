#include "core/worker.hpp"

namespace weft::core {

// Its AsyncProgress is a task of the service, and so is made and destroyed under the service's mutex.
std::shared_ptr<Worker> Worker::make(const std::shared_ptr<link::Service>& service, const link::Options& options,
                                     RegionTable& regions, std::shared_ptr<os::BiasedLock> lock) {
  const std::lock_guard service_lock(service->mutex());
  // A weak pointer keeps the deleter alive after the worker is gone. So the deleter drops its reference to the service
  // when it runs, or the service thread would never stop.
  return {new Worker(*service, options, regions, std::move(lock)), [held = service](Worker* worker) mutable {
            const auto last = std::move(held);
            const std::lock_guard deleting(last->mutex());
            delete worker;
          }};
}

Worker::Worker(link::Service& service, const link::Options& options, RegionTable& regions,
               std::shared_ptr<os::BiasedLock> lock)
    : lock_(std::move(lock)),
      options_(options),
      async_progress_(service, *this, *lock_, scheduler_),
      scheduler_(service.network(), options_, async_progress_),
      regions_(regions) {}

Worker::~Worker() {
  assert(busy_.empty() && spares_.operations.in_use() + spares_.messages.in_use() + spares_.replies.in_use() == 0);
  async_progress_.stop_watching();
}

bool Worker::progress() {
  if (is_inherited()) [[unlikely]] {
    return false;
  }
  const std::unique_lock lock(*lock_, std::try_to_lock);
  return lock && poll();
}

[[gnu::noinline, gnu::flatten]] bool Worker::poll() {
  count_poll();
  async_progress_.on_poll();
  const bool worked = begin_turn();
  return finish_poll() || worked;
}

[[gnu::flatten]] bool Worker::finish_poll() {
  const bool worked = finish_turn();
  if (has_pending_work()) [[unlikely]] {
    async_progress_.want_ticks();
  }
  return worked;
}

bool Worker::turn() {
  const bool worked = begin_turn();
  return finish_turn() || worked;
}

bool Worker::begin_turn() {
  assert(!busy_.in_progress);
  scheduler_.flush();
  busy_.in_progress = true;
  return scheduler_.poll();
}

bool Worker::finish_turn() {
  const bool worked = !busy_.empty() && busy_.pump();
  busy_.in_progress = false;
  scheduler_.settle();
  return worked;
}

void Worker::hand_over() {
  if (is_inherited()) {
    return;
  }
  const std::lock_guard lock(*lock_);
  if (!std::exchange(was_handed_over_, true)) {
    async_progress_.begin_automatic();
  }
  async_progress_.hand_over();
}

void Worker::forget(const Region& region) {
  if (!is_inherited()) {
    const std::lock_guard lock(*lock_);
    regions_.forget(region);
    scheduler_.settle();
  }
}

}  // namespace weft::core
