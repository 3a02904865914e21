#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace weft::link::shm {

/// Chooses how large reads or writes of one size travel between two processes: in one cross-memory copy, or in frames.
/// Frames keep two cores copying, which is a quarter faster if those share a cache, and half as fast if they do not.
/// The scheduler and a hypervisor may move either process, so both ways are timed again and again.
class CopyChoice {
 public:
  bool is_single_copy() const { return prefers_single_copy_ != is_trial(); }

  /// A transfer that went the way of is_single_copy() has taken this long for each byte.
  void record(float cost) {
    // The best of several counts, since the first finds cold caches, and any may have waited for the target to poll.
    if (step_ < 2 * samples) {
      float& best = best_[is_trial() ? 1 : 0];
      best = step_ % samples == 0 ? cost : std::min(best, cost);
    }
    step_ = (step_ + 1) % period;
    if (step_ == 2 * samples && best_[1] < best_[0]) {
      prefers_single_copy_ = !prefers_single_copy_;
    }
  }

 private:
  static constexpr int samples = 3;
  static constexpr int period = 128;

  bool is_trial() const { return step_ / samples == 1; }

  std::array<float, 2> best_{};  ///< Of the preferred way, and of the other.
  uint8_t step_ = 0;
  bool prefers_single_copy_ = true;
};

}  // namespace weft::link::shm
