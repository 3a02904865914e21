#pragma once

#include <list>

#include "link/tcp/lane.hpp"
#include "link/tcp/send_queue.hpp"
#include "link/tcp/stall_watch.hpp"

namespace weft::link::tcp {

/// How fast a socket is while it has something to send.
struct Pace {
  uint64_t bytes = 0;
  Duration busy{};

  static Pace of(const os::Health& health) { return {health.acknowledged_bytes, health.busy}; }
  Pace since(const Pace& earlier) const { return {bytes - earlier.bytes, busy - earlier.busy}; }
  /// Of two sockets that work at the same time.
  Pace beside(const Pace& other) const { return {bytes + other.bytes, std::max(busy, other.busy)}; }
  double bytes_per_second() const { return static_cast<double>(bytes) / std::chrono::duration<double>(busy).count(); }
};

struct OutboundLane final : Lane {
  using Lane::Lane;
  bool on_event(uint32_t events) override;

  size_t rail_index = 0;
  double bytes_per_second = 1;
  size_t backlog_bytes = 0;  ///< In the kernel, as last known.
  bool is_blocked = false;
  bool is_retiring = false;  ///< It takes no more stripes, and closes when its last has been acknowledged.
  bool has_failed = false;
  bool has_stalled = false;  ///< That is how it has failed.
  StallWatch stall_watch;
  uint32_t retransmissions = 0;  ///< As far as its rail has counted them.
  Pace total;                    ///< As of the last sample.
  Pace at_estimate;              ///< As of the last change of bytes_per_second.
  Pace at_period_start;          ///< For the Striper.
  Duration held_by_peer{};
};

/// Deals the bytes for one peer out to its lanes. Each stripe goes to the lane that would deliver it first, so that all
/// lanes finish together, whatever their rates.
class OutboundLanes {
 public:
  explicit OutboundLanes(SendQueue& queue) : queue_(queue) {}

  /// Whether stripes have yet to be acknowledged, so that the main connection has to stay silent.
  bool is_under_way() const { return queue_.acknowledged() < end_; }
  size_t active_count() const;
  /// Writes what it can. Returns the error of a lane that will raise no event, or 0.
  int write();
  /// Closes the lanes that have failed or retired with nothing in them. Returns one that has failed with stripes.
  OutboundLane* close_spent();
  void close_all();
  void expose_loss();

  std::list<OutboundLane> lanes;

 private:
  OutboundLane* choose(size_t bytes);
  int finish_stripe(OutboundLane& lane);

  SendQueue& queue_;
  uint64_t end_ = 0;  ///< Of the last stripe.
};

}  // namespace weft::link::tcp
