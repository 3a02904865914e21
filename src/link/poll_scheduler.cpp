#include "link/poll_scheduler.hpp"

#include <cassert>

namespace weft::link {
namespace {

// An empty poll takes about 25 ns and an empty epoll_wait up to 400, so at this distance idle sockets cost under 2%.
constexpr int rare_interval_max = 1024;
// A poll that reads a socket is as slow as this many that do not.
constexpr int hot_poll_weight = 16;
// A socket that speaks after a silence waits for at most this share of it.
constexpr int quiet_polls_a_step = 64;
// A ring dozes after two sweeps without a frame, and is no longer polled after three.
constexpr int polls_a_sweep = 4096;
constexpr int empty_reads_until_cold = 2000;
// A program may poll between tiny steps of its work, and a system call each time would take most of that. So a socket
// that stays quiet is read at growing intervals, which are a small share of its silence. A poll never waits for them.
constexpr int empty_reads_until_paced = 32;
constexpr Duration pause_an_empty_read = 20ns;
constexpr Duration hot_pause_max = 4us;
// Leaving epoll and coming back cost what about ten arrivals save.
constexpr int full_reads_until_unwatched = 64;
// A store waits in the processor's buffer for well under a microsecond.
constexpr Duration store_delay_max = 200us;

}  // namespace

bool PollScheduler::poll_hot() {
  if (empty_hot_reads_ > empty_reads_until_paced) {
    const Time now = network_.now();
    if (now < next_hot_read_) {
      return false;
    }
    next_hot_read_ = now + std::min(empty_hot_reads_ * pause_an_empty_read, hot_pause_max);
  }
  polls_until_rare_ -= hot_poll_weight;
  if (hot_->poll()) {
    empty_hot_reads_ = 0;
    if (full_hot_reads_ < full_reads_until_unwatched && ++full_hot_reads_ == full_reads_until_unwatched &&
        hot_->may_go_unwatched()) {
      hot_->watch_ = {};
      ticker_.want_slow_ticks();
    }
    return true;
  }
  if (++empty_hot_reads_ > empty_reads_until_cold) {
    watch_all();
    hot_ = nullptr;
    quiet_polls_ = 0;
  }
  return false;
}

bool PollScheduler::poll_rarely() {
  bool worked = false;
  // The socket of a ring only tells of its peer's death, and the service thread watches for that.
  if (poller_ && (std::exchange(epoll_wanted_, false) || socket_count_ != 0)) {
    worked = poll_sockets();
  }
  if ((polls_until_sweep_ -= rare_interval_) <= 0) {
    polls_until_sweep_ = polls_a_sweep;
    worked |= poll_one_dozing();
    retire_dozing();
    for (Link& link : active_) {
      if (std::exchange(link.idle_, true)) {
        dozed_in_sweep_ |= link.doze();
      }
    }
  }
  rare_interval_ = socket_count_ != 0 ? 1 + quiet_polls_ / quiet_polls_a_step : rare_interval_max;
  polls_until_rare_ = rare_interval_;
  return worked;
}

bool PollScheduler::poll_sockets() {
  std::array<epoll_event, 64> events;
  const size_t count = poller_->poll(events);
  quiet_polls_ = std::min(quiet_polls_ + rare_interval_, rare_interval_max * quiet_polls_a_step);
  epoll_wanted_ = count == events.size();
  bool worked = false;
  for (const epoll_event& event : std::span(events).first(count)) {
    worked |= reinterpret_cast<Watcher*>(event.data.u64)->on_event(event.events);
  }
  return worked;
}

// A faulty peer can clear the bells that others have rung. Looking at each dozing ring in turn makes that a mere delay.
bool PollScheduler::poll_one_dozing() {
  if (known_.empty()) {
    return false;
  }
  Link& link = known_.front();
  known_.shift_forward();
  if (link.path() != Path::shm || !link.poll()) {
    return false;
  }
  activate(link);
  return true;
}

void PollScheduler::retire_dozing() {
  active_.remove_if([](const Link& link) { return link.idle_ && link.is_dozing(); });
}

bool PollScheduler::tick(Time now) {
  for (auto link = warm_.begin(); link != warm_.end();) {
    link = link->tick(now) ? std::next(link) : warm_.erase(link);
  }
  if (now >= deadline()) {
    next_health_check_ = now + options_.doubt() / 2;
    for (Link& link : known_) {
      link.check_health(now);
    }
  }
  while (Chore* chore = take_first(chores_)) {
    chore->do_chore();
  }
  return !warm_.empty() || full_hot_reads_ == full_reads_until_unwatched;
}

// A writer stores its frame and then loads the doze word with no fence between, so a frame can miss a doze that begins
// at that moment. Instead of a barrier on every core, a dozing ring stays on the active list for one more look.
bool PollScheduler::arm(Time now) {
  if (std::exchange(dozed_in_sweep_, false)) {
    armed_at_ = now;
  }
  if (now - armed_at_ > store_delay_max) {
    retire_dozing();
  }
  for (Link& link : active_) {
    link.idle_ = true;
    if (link.doze()) {
      armed_at_ = now;
    }
  }
  if (doorbells_) {
    doorbells_->set_asleep(true);
  }
  return !active_.empty();
}

void PollScheduler::disarm() {
  if (doorbells_) {
    doorbells_->set_asleep(false);
  }
}

void PollScheduler::watch_all() {
  if (std::exchange(full_hot_reads_, 0) == full_reads_until_unwatched) {
    hot_->watch_stream();
  }
}

void PollScheduler::add(Link& link) {
  known_.push_back(link);
  socket_count_ += link.path() == Path::tcp ? 1 : 0;
  expect_events();
}

void PollScheduler::remove(Link& link) {
  socket_count_ -= link.path() == Path::tcp ? 1 : 0;
  if (hot_ == &link) {
    hot_ = nullptr;
    full_hot_reads_ = 0;
  }
}

void PollScheduler::activate(Link& link) {
  link.idle_ = false;
  enlist<Active>(active_, link);
}

void PollScheduler::heat(Link& link) {
  if (hot_ != &link) {
    watch_all();
    hot_ = &link;
    quiet_polls_ = 0;  // The socket that was hot may well speak again.
  }
  empty_hot_reads_ = 0;
}

void PollScheduler::keep_warm(Link& link) {
  enlist<Warm>(warm_, link);
  ticker_.want_slow_ticks();
}

void PollScheduler::report(Link& link) {
  enlist<Troubled>(troubled_, link);
  ticker_.want_ticks();
}

Poller& PollScheduler::poller() {
  if (!poller_) {
    auto poller = network_.make_poller();
    ticker_.watch(*poller);
    poller_ = std::move(poller);
  }
  return *poller_;
}

void PollScheduler::adopt(std::unique_ptr<Doorbells> doorbells) {
  assert(!doorbells_);
  doorbells_ = std::move(doorbells);
  rung_ = &doorbells_->rung();
}

Room PollScheduler::staging() {
  if (!staging_) {
    staging_ = std::make_unique_for_overwrite<Staging>();
  }
  return *staging_;
}

RecordWorkspace& PollScheduler::record_workspace() {
  if (!record_workspace_) {
    record_workspace_ = std::make_unique<RecordWorkspace>(staging());
  }
  return *record_workspace_;
}

}  // namespace weft::link
