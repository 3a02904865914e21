#pragma once

#include <atomic>
#include <memory>

#include "link/options.hpp"
#include "os/process.hpp"

namespace weft::link {

/// Bounds the extra connections of one process. They are a luxury, and go when descriptors are short.
class LaneBudget {
 public:
  struct GiveBack {
    void operator()(LaneBudget* budget) const { --budget->count_; }
  };
  /// The right to one lane.
  using Permit = std::unique_ptr<LaneBudget, GiveBack>;

  static constexpr size_t lanes_max = 256;

  /// Null if there is none to be had.
  Permit take(Time now) {
    Permit permit((++count_, this));
    // The margin keeps new lanes from bringing about the shortage that would close them.
    return count_ <= lanes_max && spare_descriptors(now) >= 2 * reserve + count_ ? std::move(permit) : nullptr;
  }
  bool is_short(Time now) { return spare_descriptors(now) < reserve; }

 private:
  static constexpr size_t reserve = 32;
  /// Less than the time for which a dial bears with a lack of descriptors.
  static constexpr Duration recount_interval = 150ms;

  size_t spare_descriptors(Time now) {
    if (now >= next_count_.load()) {
      next_count_ = now + recount_interval;
      spare_ = os::descriptors_left();
    }
    return spare_;
  }

  std::atomic<size_t> count_ = 0;
  std::atomic<size_t> spare_ = 0;
  std::atomic<Time> next_count_{};
};

}  // namespace weft::link
