#pragma once

#include <algorithm>
#include <utility>

#include "link/options.hpp"

namespace weft::link::tcp {

/// Decides how many lanes each rail gets. While the network is the bottleneck, it uses every rail, and doubles the
/// lanes for as long as that helps. A doubling that did not help is undone, and tried again ever more rarely.
class LanePolicy {
 public:
  /// Lanes for each rail. With none, the main connection carries everything.
  size_t width() const { return width_; }

  /// Takes the rate of one period in which the lanes were as width() wished.
  void on_period(Time now, double bytes_per_second, bool is_congested, size_t rail_count, size_t streams_max) {
    best_rate_ = std::max(best_rate_, bytes_per_second);
    ++periods_;
    if (rate_before_trial_ != 0 && bytes_per_second < gain_min * std::exchange(rate_before_trial_, 0)) {
      set_width(width_before_trial_);
      next_trial_ = now + pause_;
      pause_ = std::min<Duration>(4 * pause_, 64s);
    }
    const size_t width_max = streams_max / std::max<size_t>(rail_count, 1);
    const size_t wider = std::min(std::max<size_t>(2 * width_, 2), width_max);
    width_ = std::min(width_, width_max);
    if (is_congested && rail_count > 1 && width_ == 0) {
      set_width(1);
    } else if (is_congested && rail_count != 0 && now >= next_trial_ && wider > width_ && periods_ >= periods_min) {
      width_before_trial_ = width_;
      rate_before_trial_ = best_rate_;
      set_width(wider);
    } else if (periods_ == 4 * periods_min) {
      set_width(width_);  // The network may have changed since that rate.
    }
  }

 private:
  static constexpr double gain_min = 1.25;
  /// A trial has to beat the best of several periods, since a poor one would make any width seem a gain.
  static constexpr int periods_min = 3;

  void set_width(size_t width) {
    width_ = width;
    best_rate_ = 0;
    periods_ = 0;
  }

  double best_rate_ = 0;
  int periods_ = 0;
  size_t width_ = 0;
  size_t width_before_trial_ = 0;
  double rate_before_trial_ = 0;  ///< Not 0 during a trial.
  Time next_trial_{};
  Duration pause_ = 250ms;
};

}  // namespace weft::link::tcp
