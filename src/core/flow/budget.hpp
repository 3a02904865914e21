#pragma once

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstdint>

#include "core/protocol/config.hpp"

/// What unexpected messages may cost their receiver.
///
/// A message that is not an inject carries its payload only against credit, which comes out of the receiver's budget;
/// without credit only its envelope travels. So a full budget never keeps a wanted message from being matched.
/// Envelopes and injects have far higher caps, at which their senders are paused. The caps rise for a receiver that
/// wants a message from behind them, up to a hard limit. A receiver that is stuck also pulls the payloads that were
/// deferred for lack of credit, since their senders may be waiting for that. They then count as injects.
namespace weft::core {

/// One context's account.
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
  void take_back(size_t amount) {
    unpromised_ += amount;
    assert(unpromised_ <= limits_.budget_bytes);
  }
  bool is_low() const { return unpromised_ <= limits_.budget_bytes / 4; }
  /// The credit that a peer may keep once its messages have been received.
  size_t share() const { return limits_.budget_bytes / (is_low() ? 1024 : 8); }

  void add_envelope(size_t injected_bytes) {
    ++envelopes_;
    injected_bytes_ += injected_bytes;
  }
  void add_pulled(size_t bytes) { injected_bytes_ += bytes; }
  /// Pulling stops at half of the hard limit, so that it never brings a legal program up to that limit.
  bool is_at_pull_limit() const { return held_bytes() >= limits_.held_bytes_max / 2; }
  void remove_envelope(size_t injected_bytes) {
    assert(envelopes_ != 0 && injected_bytes <= injected_bytes_);
    --envelopes_;
    injected_bytes_ -= injected_bytes;
    if (scale_ > 1 && is_well_under(scale_ / 2)) [[unlikely]] {
      scale_ /= 2;
    }
  }
  bool is_over_cap() const {
    return envelopes_ >= scale_ * limits_.envelopes || injected_bytes_ >= scale_ * limits_.injected_bytes ||
           held_bytes() >= limits_.held_bytes_max;
  }
  /// Whether paused senders may proceed. This is a little below the caps, so that pausing and proceeding do not
  /// alternate with each message.
  bool is_under_cap() const { return is_well_under(scale_) && !is_at_hard_limit(); }
  bool is_at_hard_limit() const { return !is_well_below(held_bytes(), limits_.held_bytes_max); }
  /// Doubles the caps until there is room. They fall again as envelopes go.
  void raise_caps() {
    while (!is_well_under(scale_)) {
      scale_ *= 2;
    }
  }
  /// How many times their first size the caps are.
  size_t scale() const { return scale_; }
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
};

}  // namespace weft::core
