#pragma once

#include <functional>
#include <vector>

#include "core/flow/inbound_flow.hpp"
#include "core/match/match_queues.hpp"

namespace weft::core {

/// Flow control for all the peers that send to one context. It pauses the senders of a flood. When holding senders up
/// has become a deadlock, it raises the caps and pulls deferred payloads. It also recalls the credit of quiet peers.
/// All but the first happen in check(). A peer is *held up* while it is paused or has a deferred message waiting.
class FlowControl {
 public:
  static constexpr os::Duration check_interval = std::chrono::milliseconds(25);

  /// `want_checks` has to bring about check(), and another every check_interval for as long as that returns true.
  FlowControl(const Limits& limits, MatchQueues& queues, Completions& completions, std::function<void()> want_checks)
      : budget_(limits), queues_(queues), completions_(completions), want_checks_(std::move(want_checks)) {}

  /// `polls` counts the application's polls. `has_deferred_sends` tells whether a peer is holding this context up.
  bool check(os::Time now, uint64_t polls, bool has_deferred_sends = false);
  /// A send has to wait because its receiver has paused this context.
  void on_own_send_paused() { stall_.is_blocked = true; }
  Budget& budget() { return budget_; }

  // For InboundFlow.
  void add(InboundFlow& flow);
  void remove(InboundFlow& flow);
  void pause(InboundFlow& flow);
  void on_deferred(InboundFlow& flow);
  bool may_pull() const { return is_pulling_ && budget_.is_under_cap() && !budget_.is_at_pull_limit(); }
  /// An unexpected message of this peer has been received or dropped, so paused peers may be able to proceed.
  void on_taken(InboundFlow& flow) {
    if (is_checking_ || is_pulling_) [[unlikely]] {
      resume(flow);
    }
  }
  /// A peer has been given credit, or has asked for some.
  void on_demand();

 private:
  /// What the application has done since it last took a message of a held-up peer, or since the caps last rose.
  struct Stall {
    os::Time began = os::never;
    os::Time last_match;
    int checks_waiting = 0;    ///< Checks in which the application had polled or was asleep.
    int checks_unmatched = 0;  ///< Those of them that came after its last match.
    bool is_blocked = false;   ///< A peer has held up the application's own sends.
    bool has_peeked = false;   ///< A peek has missed a message that a held-up peer could send.
  };
  /// Counts that show a change from one check to the next.
  struct Marks {
    uint64_t polls = 0;
    uint64_t matches = 0;
    uint64_t relief = 0;
    uint64_t missed_peeks = 0;
  };

  void resume(InboundFlow& flow);
  void start_checks();
  bool holds_up_peers() const { return !paused_.empty() || !deferring_.empty(); }
  std::vector<Identity> held_up_sources(bool only_paused = false) const;
  void observe(os::Time now, uint64_t polls);
  void break_deadlock(os::Time now);
  bool wants_held_up_peer(bool only_paused = false);
  void relieve();
  void fail_at_hard_limit();
  bool recall_credit();

  Budget budget_;
  List<InboundFlow, Paused> paused_;
  List<InboundFlow, Deferring> deferring_;
  List<InboundFlow, Connected> connected_;
  size_t connected_count_ = 0;
  uint64_t relief_ = 0;  ///< Counts the messages of held-up peers that have been received.
  MatchQueues& queues_;
  Completions& completions_;
  std::function<void()> want_checks_;
  bool is_checking_ = false;
  bool is_pulling_ = false;  ///< From a deadlock until the application takes a message again.
  bool has_told_of_limit_ = false;
  bool has_told_of_pull_limit_ = false;
  Stall stall_;
  Marks marks_;
};

}  // namespace weft::core
