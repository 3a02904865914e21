#pragma once

#include <atomic>

#include "link/rota.hpp"
#include "link/service.hpp"

namespace weft::link {

class Hub;

/// Stands in for a worker's application when that does not poll: held bytes leave, timers run and peers get answers.
///
/// While there is something to look after, the service raises a flag each tick. An application that polls lowers it
/// and does the chores itself, so the service takes no lock. If the flag is still up a tick later, the service does
/// them. With nothing to look after, it sleeps until a socket speaks.
class Attendant final : public Task, public Rota::Keeper {
 public:
  Attendant(Service& service, Hub& hub) : Task(service), hub_(hub) {}

  // All of these are called under the worker's lock.

  /// The application is about to poll.
  void on_poll() {
    if (flag_.load(std::memory_order_relaxed)) [[unlikely]] {
      relieve();
    }
  }
  void want_slow_ticks() override {
    quiet_ticks_ = 0;
    if (!ticking_.load(std::memory_order_relaxed)) [[unlikely]] {
      start_ticking();
    }
  }
  void want_ticks() override {
    if (quick_ticks_.load(std::memory_order_relaxed) != quick_ticks_max) [[unlikely]] {
      quicken();
    }
    want_slow_ticks();
  }
  /// The application will not poll for now. From here on, any arrival that it does not see to wakes the service.
  void take_charge();

  void watch(Poller& poller) override;
  /// Before the poller goes.
  void stop_watching() { watch_ = {}; }

 private:
  static constexpr int quick_ticks_max = 4;

  void run(Time now) override;
  void quicken();
  bool is_quick();
  void relieve();
  void start_ticking();
  bool stand_in(Time now);
  bool do_chores(Time now);

  Hub& hub_;
  std::atomic<bool> flag_ = false;
  std::atomic<bool> ticking_ = false;
  std::atomic<Time> deadline_ = os::never;
  std::atomic<int> quick_ticks_ = 0;  ///< How many more must come each millisecond.
  int quiet_ticks_ = 0;
  bool in_charge_ = false;
  Watch watch_;
  // The service's own.
  bool checking_ = false;  ///< It has raised the flag, and has yet to see it lowered.
  Duration tick_ = 1ms;
};

}  // namespace weft::link
