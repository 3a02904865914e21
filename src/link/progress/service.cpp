#include "link/progress/service.hpp"

#include "os/log.hpp"

namespace weft::link {
namespace {

constexpr Duration retry_delay = 20ms;
// Other threads get the mutex between turns.
constexpr int tasks_a_turn = 64;

}  // namespace

Task::Task(Service& service) : service_(service), id_(++service.last_id_) { service_.tasks_.emplace(id_, this); }

Task::~Task() {
  service_.tasks_.erase(id_);
  const std::lock_guard lock(service_.posted_mutex_);
  delist<Posted>(*this);
}

void Task::post() {
  {
    const std::lock_guard lock(service_.posted_mutex_);
    enlist<Posted>(service_.posted_, *this);
  }
  service_.wake_();
}

void Task::run_at(Time due) {
  set_base_hook::unlink();
  due_ = due;
  if (due != os::never) {
    service_.timers_.insert(*this);
  }
}

Watch Task::watch(int handle, uint32_t events) const { return {*service_.poller_, handle, events, id_}; }

Time Service::turn() {
  const std::lock_guard lock(mutex_);
  std::array<epoll_event, tasks_a_turn> events;
  for (const epoll_event& event : std::span(events).first(poller_->poll(events))) {
    run(event.data.u64);
  }
  const Time now = network_.now();
  {
    const std::lock_guard posted_lock(posted_mutex_);
    while (Task* task = take_first(posted_)) {
      task->run_at(now);
    }
  }
  for (int count = 0; count < tasks_a_turn && !timers_.empty() && timers_.begin()->due_ <= now; ++count) {
    Task& task = *timers_.begin();
    task.run_at(os::never);
    run(task.id_);
  }
  return timers_.empty() ? os::never : timers_.begin()->due_;
}

void Service::run(uint64_t id) {
  auto found = tasks_.find(id);
  try {
    if (found != tasks_.end()) {
      found->second->run(network_.now());
    }
  } catch (const std::exception& error) {
    os::inform("background work will be tried again: ", error.what());
    if ((found = tasks_.find(id)) != tasks_.end()) {
      found->second->run_at(network_.now() + retry_delay);
    }
  }
}

}  // namespace weft::link
