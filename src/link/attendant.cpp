#include "link/attendant.hpp"

#include "link/hub.hpp"

namespace weft::link {
namespace {

// Held bytes leave within two ticks. After the service has found work, it looks sooner for a while.
constexpr Duration tick_max = 1ms;
constexpr Duration tick_min = 125us;
// A tick takes a few percent of a millisecond from an application that shares the core, so when nothing is held it
// waits.
constexpr Duration slow_tick = 5ms;
// Starting the ticks costs the application a system call, so they outlast a short pause.
constexpr int quiet_ticks_max = 8;
// Output that waits for memory has no event to wake it.
constexpr Duration retry_interval = 100ms;
constexpr int turns_a_visit = 32;

}  // namespace

void Attendant::watch(Poller& poller) { watch_ = Task::watch(poller.handle(), EPOLLIN | EPOLLONESHOT); }

void Attendant::start_ticking() {
  ticking_.store(true);
  post();
}

void Attendant::quicken() {
  if (quick_ticks_.exchange(quick_ticks_max) == 0 && ticking_.load()) {
    post();
  }
}

bool Attendant::is_quick() {
  int left = quick_ticks_.load();
  return left != 0 && (!quick_ticks_.compare_exchange_strong(left, left - 1) || left > 1);
}

bool Attendant::do_chores(Time now) {
  const bool warm = hub_.rota().tick(now);
  hub_.forget_unused();
  deadline_.store(hub_.rota().deadline());
  quiet_ticks_ = warm ? 0 : std::min(quiet_ticks_ + 1, quiet_ticks_max);
  return quiet_ticks_ < quiet_ticks_max;
}

void Attendant::relieve() {
  hub_.rota().disarm();
  hub_.rota().suspect_sockets();
  const bool is_urgent = in_charge_ || hub_.owner().owes();
  if (is_urgent) {
    quicken();
  }
  if (do_chores(service().network().now()) || is_urgent) {
    if (!ticking_.load(std::memory_order_relaxed)) {
      start_ticking();
    }
  } else {
    ticking_.store(false);
  }
  flag_.store(false);
}

void Attendant::take_charge() {
  in_charge_ = true;
  const bool busy = stand_in(service().network().now());
  want_ticks();
  if (busy) {
    post();
  }
}

// Works until there is nothing to do, and leaves the links armed. True if there is more.
bool Attendant::stand_in(Time now) {
  Rota& rota = hub_.rota();
  Hub::Owner& owner = hub_.owner();
  flag_.store(true);
  rota.disarm();
  for (int turns = 0; turns < turns_a_visit; ++turns) {
    rota.suspect_sockets();
    if (owner.turn()) {
      quiet_ticks_ = 0;
      continue;
    }
    if (in_charge_ || owner.owes()) {
      quiet_ticks_ = rota.arm(now) ? 0 : quiet_ticks_;
      if (owner.turn()) {
        continue;
      }
    }
    rota.watch_all();
    return !watch_.change(EPOLLIN | EPOLLONESHOT);
  }
  return true;
}

void Attendant::run(Time now) {
  if (!flag_.load()) {
    // The application polls.
    checking_ = ticking_.load() || !checking_;
    if (checking_) {
      flag_.store(true);
      tick_ = std::min(2 * tick_, tick_max);
    } else {
      checking_ = !watch_.change(EPOLLIN | EPOLLONESHOT);
    }
    run_at(!checking_ ? deadline_.load() : now + (is_quick() ? tick_ : slow_tick));
    return;
  }
  const std::unique_lock lock(hub_.lock(), std::try_to_lock);
  if (!lock) {
    run_at(now + tick_);
    return;
  }
  checking_ = true;
  ticking_.store(true);  // This visit will see to the next one.
  do_chores(now);
  const bool busy = stand_in(now);
  const bool warm = quiet_ticks_ < quiet_ticks_max;
  ticking_.store(busy || warm);
  tick_ = in_charge_ && quiet_ticks_ == 0 ? tick_min : tick_max;
  const Time idle_until = std::min(hub_.rota().deadline(), hub_.owner().owes() ? now + retry_interval : os::never);
  // Nothing is held now, whatever was before.
  quick_ticks_.store(in_charge_ ? quick_ticks_max : 0);
  run_at(busy ? now : !warm ? idle_until : now + (in_charge_ ? tick_max : slow_tick));
}

}  // namespace weft::link
