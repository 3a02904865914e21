#include "core/triggers.hpp"

#include "core/counter.hpp"

namespace weft::core {

class Triggers::Runner final : public link::Task {
 public:
  Runner(link::Service& service, Triggers& triggers) : Task(service), triggers_(triggers) {}

 private:
  void run(os::Time /*now*/) override { triggers_.run_due(); }

  Triggers& triggers_;
};

Triggers::Triggers() = default;

Triggers::~Triggers() {
  if (runner_) {
    const std::lock_guard lock(runner_->service().mutex());
    runner_.reset();
  }
}

void Triggers::add(const std::shared_ptr<link::Service>& service, Counter& counter, uint64_t threshold,
                   Trigger trigger) {
  {
    const std::lock_guard service_lock(service->mutex());
    if (!runner_) {
      service_ = service;
      runner_ = std::make_unique<Runner>(*service, *this);
    }
    const std::lock_guard lock(mutex_);
    auto& queue = waiting_[&counter];
    queue.emplace(threshold, std::move(trigger));
    counter.watch_for(queue.begin()->first);
  }
  run();
}

void Triggers::signal() {
  signalled_.store(true);
  runner_->post();
}

void Triggers::run_due() {
  const std::lock_guard lock(mutex_);
  // Work may itself move a counter.
  while (signalled_.exchange(false)) {
    for (auto& [counter, queue] : waiting_) {
      while (!queue.empty() && counter->successes() + counter->errors() >= queue.begin()->first) {
        queue.extract(queue.begin()).mapped().act(false);
      }
      if (!queue.empty()) {
        counter->watch_for(queue.begin()->first);
      }
    }
    std::erase_if(waiting_, [](const auto& entry) { return entry.second.empty(); });
  }
}

size_t Triggers::cancel(const Filter& filter, bool report, size_t most) {
  const std::lock_guard lock(mutex_);
  size_t count = 0;
  for (auto& [counter, queue] : waiting_) {
    for (auto next = queue.begin(); next != queue.end() && count < most;) {
      if (const auto entry = next++; filter(*counter, entry->second)) {
        const auto cancelled = queue.extract(entry);
        ++count;
        if (report) {
          cancelled.mapped().act(true);
        }
      }
    }
  }
  std::erase_if(waiting_, [](const auto& entry) { return entry.second.empty(); });
  return count;
}

bool Triggers::any(const Filter& filter) {
  bool found = false;
  cancel(
      [&](const Counter& counter, const Trigger& trigger) {
        found |= filter(counter, trigger);
        return false;
      },
      false);
  return found;
}

}  // namespace weft::core
