#include "core/completion/triggers.hpp"

#include "core/completion/counter.hpp"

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

// fi_trigger(3): errors count towards the threshold of deferred work alone.
void Triggers::take_due(Counter& counter, Queue& queue, Queue& due) {
  const uint64_t successes = counter.successes();
  const uint64_t total = successes + counter.errors();
  for (auto next = queue.begin(); next != queue.end() && next->first <= total;) {
    if (const auto entry = next++; entry->second.is_deferred || entry->first <= successes) {
      due.insert(queue.extract(entry));
    }
  }
  if (!queue.empty()) {
    counter.watch_for(std::max(queue.begin()->first, total + 1));
  }
}

void Triggers::review() {
  signalled_.store(true);
  run_due();
}

void Triggers::run_due() {
  const std::lock_guard lock(mutex_);
  // Triggered work may change a counter, even back below a threshold. So before each piece of work runs, all triggers
  // that are due are taken off their counters.
  for (Queue due;; due.extract(due.begin()).mapped().act(false)) {
    while (signalled_.exchange(false)) {
      for (auto& [counter, queue] : waiting_) {
        take_due(*counter, queue, due);
      }
      std::erase_if(waiting_, [](const auto& entry) { return entry.second.empty(); });
    }
    if (due.empty()) {
      return;
    }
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
