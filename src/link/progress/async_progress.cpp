#include "link/progress/async_progress.hpp"

#include <cassert>

namespace weft::link {
namespace {

// Output that waits for memory has no event to wake it.
constexpr Duration retry_interval = 100ms;
// An application that computes for no longer than this is likely to post the receive of a large message that has come.
// Storing the payload first would take its core for longer than the transfer itself.
constexpr Duration receive_wait = 20ms;
constexpr int turns_a_visit = 32;

}  // namespace

void AsyncProgress::watch(Poller& poller) { watch_ = Task::watch(poller.handle(), EPOLLIN | EPOLLONESHOT); }

void AsyncProgress::end_automatic() {
  assert(automatic_ > 0);
  --automatic_;
}

void AsyncProgress::hand_over() {
  state_.store(next_state(state_.load(), ProgressEvent::hand_over));
  const bool has_more = stand_in(service().network().now());
  want_ticks();
  if (has_more) {
    post();
  }
}

void AsyncProgress::run(Time now) {
  ProgressState state = state_.load();
  const ProgressState next =
      next_state(state, pace_.is_ticking() ? ProgressEvent::busy_tick : ProgressEvent::idle_tick);
  if (next == ProgressState::standing_in) {
    visit(now);
  } else if (state_.compare_exchange_strong(state, next)) {
    ask(now, next);
  } else {
    run_at(now);  // The application has handed over meanwhile.
  }
}

void AsyncProgress::ask(Time now, ProgressState state) {
  run_at(state == ProgressState::unwatched && rearm() ? next_timer_.load() : now + pace_.after_asking());
}

// The application does what the service would have done at this tick.
void AsyncProgress::answer() {
  scheduler_.disarm();
  scheduler_.suspect_sockets();
  if (is_urgent() && pace_.want_quick_ticks()) {
    post();
  }
  run_timers(service().network().now());
  if (pace_.set_ticking(pace_.was_busy_lately() || is_urgent())) {
    post();
  }
  state_.store(next_state(state_.load(), ProgressEvent::poll));
}

void AsyncProgress::visit(Time now) {
  const std::unique_lock lock(lock_, std::try_to_lock);
  if (!lock) {
    run_at(now + pace_.interval());
    return;
  }
  if (state_.exchange(ProgressState::standing_in) != ProgressState::standing_in) {
    standing_in_since_ = now;
  }
  pace_.set_ticking(true);  // This visit will see to the next one.
  run_timers(now);
  const bool has_more = stand_in(now);
  pace_.set_ticking(has_more || pace_.was_busy_lately());
  const Time next_tick = now + pace_.after_standing_in(automatic_ != 0);
  const Time idle_until =
      std::min(scheduler_.deadline(), client_.has_pending_work() ? now + retry_interval : os::never);
  run_at(has_more ? now : pace_.was_busy_lately() ? next_tick : idle_until);
}

void AsyncProgress::run_timers(Time now) {
  pace_.count_tick(scheduler_.tick(now));
  next_timer_.store(scheduler_.deadline());
}

// Works until there is nothing to do, and leaves the links armed. True if there is more.
bool AsyncProgress::stand_in(Time now) {
  if (automatic_ == 0 && now < standing_in_since_ + receive_wait && !client_.has_regions()) {
    scheduler_.begin_leaving_payloads();
  }
  const bool has_more = take_turns(now);
  // A socket with bytes left in it would wake the service at once, so only the next tick does.
  if (scheduler_.end_leaving_payloads()) {
    pace_.note_work();
    return has_more;
  }
  return has_more || !rearm();
}

bool AsyncProgress::take_turns(Time now) {
  scheduler_.disarm();
  for (int turns = 0; turns < turns_a_visit; ++turns) {
    scheduler_.suspect_sockets();
    if (client_.turn()) {
      pace_.note_work();
      continue;
    }
    if (is_urgent()) {
      if (scheduler_.arm(now)) {
        pace_.note_work();
      }
      if (client_.turn()) {
        continue;
      }
    }
    scheduler_.watch_all();
    return false;
  }
  return true;
}

}  // namespace weft::link
