#pragma once

#include <memory>

#include "core/budget.hpp"
#include "core/peer.hpp"
#include "link/service.hpp"

namespace weft::core {

/// One worker's side of flow control as a receiver. It pauses the senders of a flood, raises the caps when pausing them
/// has become a deadlock, and recalls the credit of quiet peers. The last two need a clock, and so run on the service.
class FlowControl {
 public:
  FlowControl(Worker& worker, const Limits& limits);
  ~FlowControl();

  /// Under the service's mutex.
  void start(link::Service& service);
  void stop();

  Budget& budget() { return budget_; }

  void pause(Peer& peer);
  /// One of the peer's envelopes has gone, and this many are left.
  void consider_paused(Peer& peer, size_t envelopes) {
    if (!paused_.empty()) [[unlikely]] {
      resume_paused(peer, envelopes);
    }
  }
  /// A peer has been given credit, or has asked for some.
  void on_demand();
  /// A send was refused because its receiver has paused this worker.
  void on_own_send_paused() { stall_.is_blocked = true; }

 private:
  class Timer;

  /// What the application has done since it last took an unexpected message, or since the caps last rose.
  struct Stall {
    os::Time began = os::never;
    os::Time last_match;
    int checks_waiting = 0;    ///< In which it had polled or was asleep,
    int checks_unmatched = 0;  ///< and of those, the ones since its last match.
    bool is_blocked = false;   ///< It cannot send either.
    bool has_peeked = false;   ///< In vain, for a message that a paused peer could send.
  };
  /// Counts that show a change from one check to the next.
  struct Marks {
    uint64_t polls = 0;
    uint64_t matches = 0;
    uint64_t removed_envelopes = 0;
    uint64_t missed_peeks = 0;
  };

  void resume_paused(Peer& peer, size_t envelopes);
  void start_timer();
  /// True if another check has to follow.
  bool check(os::Time now);
  void observe(os::Time now);
  void break_deadlock(os::Time now);
  bool is_paused(Identity source) const;
  bool could_match(bool tagged);
  void fail_at_hard_limit();
  bool recall_credit();

  Worker& worker_;
  Budget budget_;
  List<Peer, Paused> paused_;
  std::unique_ptr<Timer> timer_;
  bool is_timing_ = false;
  bool has_told_of_limit_ = false;
  Stall stall_;
  Marks marks_;
};

}  // namespace weft::core
