#pragma once

#include <vector>

#include "link/tcp/lane_policy.hpp"
#include "link/tcp/outbound_lanes.hpp"

namespace weft::link::tcp {

/// The sending side of striping, for a link that has had much to send: it measures the connections, and keeps the lanes
/// that the LanePolicy wishes for. The LaneDialler opens them.
class Striper {
 public:
  /// A lane to be dialled.
  struct Order {
    size_t rail_index;
    Route route;
    LaneBudget::Permit permit;
  };

  Striper(SendQueue& queue, const Options& options, LaneBudget& budget)
      : outbound(queue), queue_(queue), options_(options), budget_(budget) {}

  /// Whether the bytes that wait go over the lanes.
  bool takes_unsent() const {
    return outbound.is_under_way() ||
           (queue_.unsent_bytes() >= options_.striped_bytes_min && outbound.active_count() > 1);
  }
  /// Measures, and lets lanes retire. A lane that has stalled is marked as failed. Not for use inside a poll.
  void tick(Time now, const Stream& main);
  /// Whether it has no lanes, and the link has had little to send of late.
  bool is_idle() const { return outbound.lanes.empty() && !has_bulk_; }
  bool wants_lanes() const { return wants_lanes_; }
  /// Whether a lane waits for the peer's acknowledgement in order to close.
  bool is_winding_down() const { return outbound.active_count() == 0 && outbound.is_under_way(); }

  /// Takes the rails as they are now, and says which lanes to dial. Each order ends in one of the next two calls, or in
  /// on_break().
  std::vector<Order> order_lanes(Time now, const std::vector<Rail>& rails, const Route& main);
  void on_lane(size_t rail_index, Lane::Owner& owner, Lane::Connection connection, Poller& poller);
  void on_no_lane(size_t rail_index, Time now);
  void on_break();

  OutboundLanes outbound;

 private:
  struct RailState {
    Route route;
    bool is_present = false;
    bool has_failed = false;  ///< Its last dial did.
    size_t dials = 0;
    Time next_dial{};
    Pace measured;  ///< Since it was last judged.
    Time slow_until{};
    Duration slow_time{};

    void set_aside(Time now);
  };

  bool sample(Time now, const Stream& main);
  void end_period(Time now);
  void restart_period();
  void judge_rails(Time now);
  void retire_surplus(Time now);
  static bool is_usable(const RailState& rail, Time now) { return rail.is_present && now >= rail.slow_until; }
  size_t usable_rails(Time now) const;
  size_t lanes_wished(const RailState& rail, Time now) const;
  size_t lanes_missing(size_t rail_index, Time now) const;

  SendQueue& queue_;
  const Options& options_;
  LaneBudget& budget_;
  LanePolicy policy_;
  std::vector<RailState> rails_;
  os::Ip main_remote_;
  bool wants_lanes_ = false;
  Time next_survey_{};

  Time next_sample_{};
  uint64_t written_at_sample_ = 0;
  bool has_bulk_ = true;
  Time last_bulk_{};
  Time last_congestion_{};

  // The period that is being measured.
  Pace main_total_;
  Time period_start_ = os::never;  ///< Its first sample.
  Pace main_at_period_start_;
  Duration main_held_by_peer_{};
  int samples_ = 0;
  int congested_samples_ = 0;
  bool is_settling_ = true;  ///< The lanes have just changed, so this period does not count.
  double last_bytes_per_second_ = 1e8;
};

}  // namespace weft::link::tcp
