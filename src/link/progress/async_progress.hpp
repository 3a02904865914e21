#pragma once

#include <atomic>

#include "link/poll_scheduler.hpp"
#include "link/progress/progress_state.hpp"
#include "link/progress/service.hpp"
#include "link/progress/tick_pace.hpp"
#include "os/biased_lock.hpp"

namespace weft::link {

/// Polls a worker from the service thread while its application does not: held bytes leave, timers run and peers get
/// answers. ProgressState says when it stands in, and TickPace how often it looks.
class AsyncProgress final : public Task, public PollScheduler::Ticker {
 public:
  class Client {
   public:
    /// One round of progress. True if anything happened.
    virtual bool turn() = 0;
    /// Whether output or a copy is waiting.
    virtual bool has_pending_work() const = 0;
    /// Whether a peer may send a one-sided operation, which must not wait for the application.
    virtual bool has_regions() = 0;

   protected:
    ~Client() = default;
  };

  /// It does not use `scheduler` yet, which may therefore be constructed after it.
  AsyncProgress(Service& service, Client& client, os::BiasedLock& lock, PollScheduler& scheduler)
      : Task(service), client_(client), lock_(lock), scheduler_(scheduler) {}

  // All of these are called under the worker's lock.

  /// The application is about to poll.
  void on_poll() {
    if (wants_answer()) [[unlikely]] {
      answer();
    }
  }
  bool wants_answer() const { return state_.load(std::memory_order_relaxed) >= ProgressState::asked; }
  void want_slow_ticks() override {
    if (pace_.want_ticks()) [[unlikely]] {
      post();
    }
  }
  void want_ticks() override {
    if (pace_.want_quick_ticks()) [[unlikely]] {
      post();
    }
    want_slow_ticks();
  }

  /// Progress is automatic between these two, which nest: a frame in shared memory wakes the service too.
  void begin_automatic() { ++automatic_; }
  void end_automatic();
  /// The application will not poll for now.
  void hand_over();

  void watch(Poller& poller) override;
  /// Before the poller goes.
  void stop_watching() { watch_ = {}; }

 private:
  void run(Time now) override;
  void ask(Time now, ProgressState state);
  void answer();
  void visit(Time now);
  bool stand_in(Time now);
  bool take_turns(Time now);
  void run_timers(Time now);
  bool rearm() const { return watch_.change(EPOLLIN | EPOLLONESHOT); }
  bool is_urgent() const { return automatic_ != 0 || client_.has_pending_work(); }

  std::atomic<ProgressState> state_ = ProgressState::unwatched;
  TickPace pace_;
  int automatic_ = 0;
  Time standing_in_since_{};
  std::atomic<Time> next_timer_ = os::never;  ///< The scheduler's, for the service to read without the lock.
  Client& client_;
  os::BiasedLock& lock_;
  PollScheduler& scheduler_;
  Watch watch_;
};

}  // namespace weft::link
