#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

/// What unexpected messages may cost their receiver.
///
/// A message that is not an inject carries its payload only against credit, which comes out of the receiver's budget;
/// without credit only its envelope travels. So a full budget never keeps a wanted message from being matched.
/// Envelopes and injects have far higher caps, at which their senders are paused.
namespace weft::core {

struct Limits {
  size_t budget_bytes = size_t{64} << 20;
  size_t envelopes = 1'000'000;
  size_t injected_bytes = size_t{64} << 20;
  /// A peer with fewer envelopes than this here is not the cause of a flood, and may have the message that ends it.
  size_t envelopes_of_innocent = 256;
};

/// One worker's account.
class Budget {
 public:
  explicit Budget(const Limits& limits) : limits_(limits), unpromised_(limits.budget_bytes) {}

  /// Never more than half of what is left, so that a late peer gets something too.
  size_t promise(size_t wanted) {
    const size_t amount = std::min(wanted, unpromised_ / 2);
    unpromised_ -= amount;
    return amount;
  }
  size_t unpromised() const { return unpromised_; }
  void take_back(size_t amount) { unpromised_ += amount; }
  /// The credit that a peer may keep once its messages have been received.
  size_t share() const { return limits_.budget_bytes / (unpromised_ > limits_.budget_bytes / 4 ? 8 : 1024); }

  void add_envelope(size_t injected_bytes) {
    ++envelopes_;
    injected_bytes_ += injected_bytes;
  }
  void remove_envelope(size_t injected_bytes) {
    --envelopes_;
    injected_bytes_ -= injected_bytes;
  }
  bool is_over_cap() const { return envelopes_ >= limits_.envelopes || injected_bytes_ >= limits_.injected_bytes; }
  /// A little below, so that pausing and proceeding do not alternate with each message.
  bool is_under_cap() const {
    return envelopes_ <= limits_.envelopes - limits_.envelopes / 256 - 1 &&
           injected_bytes_ <= limits_.injected_bytes - limits_.injected_bytes / 256 - 1;
  }
  const Limits& limits() const { return limits_; }

 private:
  Limits limits_;
  size_t unpromised_;
  size_t envelopes_ = 0;
  size_t injected_bytes_ = 0;
};

/// The credit of one session, as its receiver sees it. Calls that return an amount want it sent to the peer.
class Allowance {
 public:
  size_t open(Budget& budget) { return window_ = budget.promise(std::min(first_bytes, budget.unpromised() / 256)); }
  /// What unexpected messages still hold goes back to the budget with them.
  void close(Budget& budget) {
    budget.take_back(window_ - (spent_ - freed_));
    *this = {};
  }

  bool covers(size_t bytes) const { return bytes <= window_ - spent_; }
  void spend(size_t bytes) { spent_ += bytes; }
  /// True if it is time to renew().
  bool free(size_t bytes) { return (freed_ += bytes) > window_ / 4; }
  size_t renew(Budget& budget) {
    // A peer that uses its window gets a wider one, so that credit takes ever fewer frames.
    return 2 * window_ <= budget.share() ? widen(budget, 0) : refund(budget, budget.share());
  }
  /// The peer has run out, so its window doubles.
  size_t widen(Budget& budget, size_t needed) {
    const size_t extra = budget.promise(std::min(std::max(window_, needed), grant_bytes_max));
    window_ += extra;
    return extra + refund(budget, window_);
  }

 private:
  static constexpr size_t first_bytes = size_t{128} << 10;
  static constexpr size_t grant_bytes_max = size_t{1} << 30;  // A frame's count has 32 bits.

  size_t refund(Budget& budget, size_t keep) {
    const size_t freed = std::min(freed_, grant_bytes_max);
    const size_t excess = std::min(freed, window_ - std::min(window_, keep));
    budget.take_back(excess);
    window_ -= excess;
    spent_ -= freed;
    freed_ -= freed;
    return freed - excess;
  }

  size_t window_ = 0;  ///< Out of the budget.
  size_t spent_ = 0;   ///< Of the window: used by messages that have arrived.
  size_t freed_ = 0;   ///< Of that: no longer needed.
};

}  // namespace weft::core
