#pragma once

#include <functional>
#include <vector>

#include "core/flow/inbound_flow.hpp"
#include "core/match/match_queues.hpp"

namespace weft::core {

/// Flow control for all the peers that send to one context. It pauses the senders of a flood, raises the caps when
/// pausing them has become a deadlock, and recalls the credit of quiet peers. The last two happen in check().
class FlowControl {
 public:
  static constexpr os::Duration check_interval = std::chrono::milliseconds(25);

  /// `want_checks` has to bring about check(), and another every check_interval for as long as that returns true.
  FlowControl(const Limits& limits, MatchQueues& queues, Completions& completions, std::function<void()> want_checks)
      : budget_(limits), queues_(queues), completions_(completions), want_checks_(std::move(want_checks)) {}

  /// `polls` counts the application's polls.
  bool check(os::Time now, uint64_t polls);
  /// A send has to wait because its receiver has paused this context.
  void on_own_send_paused() { stall_.is_blocked = true; }
  Budget& budget() { return budget_; }

  // For InboundFlow.
  void add(InboundFlow& flow);
  void remove(InboundFlow& flow);
  void pause(InboundFlow& flow);
  /// An unexpected message of this peer has been received or dropped, so paused peers may be able to proceed.
  void consider_resuming(InboundFlow& flow) {
    if (!paused_.empty()) [[unlikely]] {
      resume(flow);
    }
  }
  /// A peer has been given credit, or has asked for some.
  void on_demand();

 private:
  /// What the application has done since it last took a message of a paused peer, or since the caps last rose.
  struct Stall {
    os::Time began = os::never;
    os::Time last_match;
    int checks_waiting = 0;    ///< Checks in which the application had polled or was asleep.
    int checks_unmatched = 0;  ///< Those of them that came after its last match.
    bool is_blocked = false;   ///< A peer has paused the application's own sends.
    bool has_peeked = false;   ///< A peek has missed a message that a paused peer could send.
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
  std::vector<Identity> paused_sources() const;
  void observe(os::Time now, uint64_t polls);
  void break_deadlock(os::Time now);
  bool wants_paused_peer();
  void fail_at_hard_limit();
  bool recall_credit();

  Budget budget_;
  List<InboundFlow, Paused> paused_;
  List<InboundFlow, Connected> connected_;
  size_t connected_count_ = 0;
  uint64_t relief_ = 0;  ///< Counts the messages of paused peers that have been received.
  MatchQueues& queues_;
  Completions& completions_;
  std::function<void()> want_checks_;
  bool is_checking_ = false;
  bool has_told_of_limit_ = false;
  Stall stall_;
  Marks marks_;
};

}  // namespace weft::core
