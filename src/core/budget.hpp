#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

/// What unexpected messages may cost their receiver.
///
/// A message that is not an inject carries its payload only against credit, which comes out of the receiver's budget;
/// without credit only its envelope travels. So a full budget never keeps a wanted message from being matched.
/// Envelopes and injects have far higher caps, at which their senders are paused. The caps rise for a receiver that
/// wants a message from behind them, up to a hard limit.
namespace weft::core {

struct Limits {
  size_t budget_bytes = size_t{64} << 20;
  size_t envelopes = 1'000'000;
  size_t injected_bytes = size_t{64} << 20;
  /// A peer with fewer envelopes than this here is not the cause of a flood, and may have the message that ends it.
  size_t envelopes_of_innocent = 256;
  /// The hard limit: what envelopes and injects may take together, however far their caps have risen.
  size_t held_bytes_max = size_t{4} << 30;

  /// What an envelope counts for in that.
  static constexpr size_t envelope_bytes = 192;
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
  bool is_low() const { return unpromised_ <= limits_.budget_bytes / 4; }
  /// The credit that a peer may keep once its messages have been received.
  size_t share() const { return limits_.budget_bytes / (is_low() ? 1024 : 8); }

  void add_envelope(size_t injected_bytes) {
    ++envelopes_;
    injected_bytes_ += injected_bytes;
  }
  void remove_envelope(size_t injected_bytes) {
    --envelopes_;
    injected_bytes_ -= injected_bytes;
    ++removed_envelopes_;
    if (scale_ > 1 && is_well_under(scale_ / 2)) [[unlikely]] {
      scale_ /= 2;
    }
  }
  uint64_t removed_envelopes() const { return removed_envelopes_; }
  bool is_over_cap() const {
    return envelopes_ >= scale_ * limits_.envelopes || injected_bytes_ >= scale_ * limits_.injected_bytes ||
           held_bytes() >= limits_.held_bytes_max;
  }
  /// A little below, so that pausing and proceeding do not alternate with each message.
  bool is_under_cap() const { return is_well_under(scale_) && !is_at_hard_limit(); }
  bool is_at_hard_limit() const { return !is_well_below(held_bytes(), limits_.held_bytes_max); }
  /// Doubles the caps until there is room. They fall again as envelopes go.
  void raise_caps() {
    while (!is_well_under(scale_)) {
      scale_ *= 2;
    }
  }
  size_t held_bytes() const { return envelopes_ * Limits::envelope_bytes + injected_bytes_; }
  const Limits& limits() const { return limits_; }

 private:
  static bool is_well_below(size_t amount, size_t cap) { return amount < cap - cap / 256; }
  bool is_well_under(size_t scale) const {
    return is_well_below(envelopes_, scale * limits_.envelopes) &&
           is_well_below(injected_bytes_, scale * limits_.injected_bytes);
  }

  Limits limits_;
  size_t unpromised_;
  size_t envelopes_ = 0;
  size_t injected_bytes_ = 0;
  size_t scale_ = 1;  ///< Of both caps.
  uint64_t removed_envelopes_ = 0;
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

  /// What the peer may still send, and what it has sent that is no longer needed.
  size_t idle_bytes() const { return window_ - spent_ + freed_; }
  /// Whether the peer has been given credit since the last time that this was asked.
  bool was_renewed() { return std::exchange(was_renewed_, false); }
  bool is_recalled() const { return is_recalled_; }
  /// Takes back what is no longer needed. The rest comes with the peer's answer.
  void recall(Budget& budget) {
    take_back(budget, freed_);
    spent_ -= std::exchange(freed_, 0);
    is_recalled_ = true;
  }
  void surrender(Budget& budget, size_t bytes) {
    take_back(budget, bytes);
    is_recalled_ = false;
  }

 private:
  static constexpr size_t first_bytes = size_t{128} << 10;
  static constexpr size_t grant_bytes_max = size_t{1} << 30;  // A frame's count has 32 bits.

  void take_back(Budget& budget, size_t bytes) {
    budget.take_back(bytes);
    window_ -= bytes;
  }
  size_t refund(Budget& budget, size_t keep) {
    was_renewed_ = true;
    const size_t freed = std::min(freed_, grant_bytes_max);
    const size_t excess = std::min(freed, window_ - std::min(window_, keep));
    take_back(budget, excess);
    spent_ -= freed;
    freed_ -= freed;
    return freed - excess;
  }

  size_t window_ = 0;  ///< Out of the budget.
  size_t spent_ = 0;   ///< Of the window: used by messages that have arrived.
  size_t freed_ = 0;   ///< Of that: no longer needed.
  bool was_renewed_ = true;
  bool is_recalled_ = false;
};

}  // namespace weft::core
