#pragma once

#include <utility>

#include "core/flow/budget.hpp"

namespace weft::core {

/// The credit of one session, as its receiver sees it. open(), renew() and widen() return an amount of credit, which
/// the caller must send to the peer.
class CreditWindow {
 public:
  size_t open(Budget& budget) { return window_ = budget.promise(std::min(first_bytes, budget.unpromised() / 256)); }
  /// What unexpected messages still hold goes back to the budget with them.
  void close(Budget& budget) {
    budget.take_back(window_ - (spent_ - freed_));
    *this = {};
  }

  bool covers(size_t bytes) const { return bytes <= window_ - spent_; }
  void spend(size_t bytes) {
    assert(covers(bytes));
    spent_ += bytes;
  }
  /// True if it is time to renew().
  bool free(size_t bytes) {
    assert(freed_ + bytes <= spent_);
    return (freed_ += bytes) > window_ / 4;
  }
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

  size_t window_ = 0;  ///< The bytes of the budget that are promised to this peer.
  size_t spent_ = 0;   ///< The part of window_ that arrived messages have used.
  size_t freed_ = 0;   ///< The part of spent_ whose messages have been received.
  bool was_renewed_ = true;
  bool is_recalled_ = false;
};

}  // namespace weft::core
