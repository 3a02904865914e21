#include "link/tcp/striper.hpp"

namespace weft::link::tcp {
namespace {

constexpr Duration lane_idle_time = 2s;
constexpr Duration redial_interval = 500ms;
// A rail that carries less than this share of the best is a management network, whatever speed it tells.
constexpr double slow_share = 0.2;
// It is measured again ever more rarely, since it may only have been congested, or about to fail.
constexpr Duration slow_time_min = 2s;
constexpr Duration slow_time_max = 128s;
// After this long in use again, it has a clean record.
constexpr Duration trial_time = 500ms;

/// Whether bytes are waiting for the network, and not for the peer to read.
bool is_congested(const os::Health& health, Duration& held_by_peer) {
  return std::exchange(held_by_peer, health.held_by_peer) == health.held_by_peer && health.unsent_bytes != 0;
}

}  // namespace

void Striper::tick(Time now, const Stream& main) {
  outbound.lanes.remove_if([](const OutboundLane& lane) { return !lane.is_open(); });
  if (now < next_sample_) {
    return;
  }
  next_sample_ = now + options_.lane_period / 8;
  period_start_ = std::min(period_start_, now);
  const bool has_settled = sample(now, main);
  const bool is_dialling = std::any_of(rails_.begin(), rails_.end(),
                                       [](const RailState& rail) { return rail.dials != 0 && !rail.has_failed; });
  if (!has_settled || is_dialling) {
    is_settling_ = true;
    restart_period();
  } else {
    end_period(now);
  }
  retire_surplus(now);
  // Looking again finds a rail that has come back.
  wants_lanes_ = now - last_congestion_ < options_.lane_period && now >= next_survey_;
  for (size_t index = 0; index < rails_.size(); ++index) {
    wants_lanes_ |= lanes_missing(index, now) != 0;
  }
}

// Returns false while the main connection still holds bytes that the stripes have to wait for.
bool Striper::sample(Time now, const Stream& main) {
  const os::Health health = main.health();
  main_total_ = Pace::of(health);
  bool congested = is_congested(health, main_held_by_peer_);
  for (OutboundLane& lane : outbound.lanes) {
    if (lane.backlog_bytes == 0 && lane.position <= written_at_sample_) {
      continue;
    }
    const os::Health own = lane.stream->health();
    lane.rail.count_retransmissions(own.retransmissions, lane.retransmissions);
    lane.backlog_bytes = own.unacknowledged_bytes + lane.left;
    lane.total = Pace::of(own);
    congested |= is_congested(own, lane.held_by_peer);
    if (const Pace pace = lane.total.since(lane.at_estimate); pace.busy >= options_.lane_period / 2) {
      lane.bytes_per_second = (lane.bytes_per_second + pace.bytes_per_second()) / 2 + 1;
      lane.at_estimate = lane.total;
    }
    if (lane.stall_watch.is_due(now) && lane.stall_watch.look(now, own, options_) != Duration::zero()) {
      lane.has_failed = lane.has_stalled = true;
      rails_[lane.rail_index].set_aside(now);
    }
  }
  const uint64_t written =
      queue_.written() - std::min(queue_.written(), std::exchange(written_at_sample_, queue_.written()));
  has_bulk_ = congested || written >= options_.striped_bytes_min;
  last_bulk_ = has_bulk_ ? now : last_bulk_;
  last_congestion_ = congested ? now : last_congestion_;
  samples_ += has_bulk_ ? 1 : 0;
  congested_samples_ += congested ? 1 : 0;
  return !outbound.is_under_way() || health.unsent_bytes == 0;
}

void Striper::end_period(Time now) {
  Pace all = main_total_.since(main_at_period_start_);
  for (const OutboundLane& lane : outbound.lanes) {
    all = all.beside(lane.total.since(lane.at_period_start));
  }
  if (all.busy < options_.lane_period) {
    return;
  }
  judge_rails(now);
  if (!std::exchange(is_settling_, false) && all.bytes != 0) {
    const size_t width = policy_.width();
    last_bytes_per_second_ = all.bytes_per_second();
    // Short bursts between spells of computing always seem congested, and new lanes on the same rail only slow them.
    const bool is_sustained = 2 * all.busy > now - period_start_;
    const size_t rails = usable_rails(now);
    policy_.on_period(now, last_bytes_per_second_, 3 * congested_samples_ > samples_ && (is_sustained || rails > 1),
                      rails, options_.streams_max);
    is_settling_ = policy_.width() != width;
  }
  restart_period();
}

void Striper::restart_period() {
  period_start_ = os::never;
  main_at_period_start_ = main_total_;
  for (OutboundLane& lane : outbound.lanes) {
    lane.at_period_start = lane.total;
  }
  samples_ = congested_samples_ = 0;
}

void Striper::RailState::set_aside(Time now) {
  if (now >= slow_until) {
    slow_time = std::clamp(8 * slow_time, slow_time_min, slow_time_max);
    slow_until = now + slow_time;
  }
}

// A slow rail carries little, and takes long for that. Either alone may come from how the stripes were dealt.
void Striper::judge_rails(Time now) {
  Pace best;
  for (size_t index = 0; index < rails_.size(); ++index) {
    Pace period;
    for (const OutboundLane& lane : outbound.lanes) {
      period = lane.rail_index == index ? period.beside(lane.total.since(lane.at_period_start)) : period;
    }
    Pace& measured = rails_[index].measured;
    measured = {measured.bytes + period.bytes, measured.busy + period.busy};
    best = measured.bytes > best.bytes ? measured : best;
  }
  if (best.busy < 2 * options_.lane_period) {
    return;
  }
  for (RailState& rail : rails_) {
    const Pace own = std::exchange(rail.measured, {});
    if (static_cast<double>(own.bytes) >= slow_share * static_cast<double>(best.bytes)) {
      rail.slow_time = now > rail.slow_until + trial_time ? Duration::zero() : rail.slow_time;
    } else if (own.busy >= options_.lane_period && own.bytes_per_second() < slow_share * best.bytes_per_second()) {
      rail.set_aside(now);
    }
  }
}

size_t Striper::usable_rails(Time now) const {
  return static_cast<size_t>(
      std::count_if(rails_.begin(), rails_.end(), [&](const RailState& rail) { return is_usable(rail, now); }));
}

// With fewer than two lanes, the main connection would carry everything.
size_t Striper::lanes_wished(const RailState& rail, Time now) const {
  if (now - last_bulk_ >= lane_idle_time || !is_usable(rail, now)) {
    return 0;
  }
  const bool is_main_slow = std::any_of(rails_.begin(), rails_.end(), [&](const RailState& one) {
    return one.route.remote.ip == main_remote_ && now < one.slow_until;
  });
  return policy_.width() * usable_rails(now) > 1 ? policy_.width() : is_main_slow ? 2 : 0;
}

size_t Striper::lanes_missing(size_t rail_index, Time now) const {
  const RailState& rail = rails_[rail_index];
  if (now < rail.next_dial || now - last_congestion_ >= options_.lane_period) {
    return 0;
  }
  const size_t present = rail.dials + static_cast<size_t>(std::count_if(
                                          outbound.lanes.begin(), outbound.lanes.end(), [&](const auto& lane) {
                                            return lane.rail_index == rail_index && lane.is_open() && !lane.is_retiring;
                                          }));
  const size_t wished = rail.has_failed ? std::min<size_t>(lanes_wished(rail, now), 1) : lanes_wished(rail, now);
  return wished - std::min(wished, present);
}

void Striper::retire_surplus(Time now) {
  const bool is_short = !outbound.lanes.empty() && budget_.is_short(now);
  for (size_t index = 0; index < rails_.size(); ++index) {
    size_t room = is_short ? 0 : lanes_wished(rails_[index], now);
    for (OutboundLane& lane : outbound.lanes) {
      if (lane.rail_index == index && !lane.is_retiring) {
        lane.is_retiring = room == 0;
        room -= lane.is_retiring ? 0 : 1;
      }
    }
  }
}

std::vector<Striper::Order> Striper::order_lanes(Time now, const std::vector<Rail>& rails, const Route& main) {
  main_remote_ = main.remote.ip;
  wants_lanes_ = false;
  next_survey_ = now + redial_interval;
  for (RailState& rail : rails_) {
    rail.is_present = false;
  }
  for (const Rail& rail : rails) {
    const auto known =
        std::find_if(rails_.begin(), rails_.end(), [&](const auto& one) { return one.route == rail.route; });
    if (rail.takes_stripes && usable_rails(now) < options_.streams_max) {
      (known != rails_.end() ? *known : rails_.emplace_back(RailState{rail.route})).is_present = true;
    }
  }
  std::vector<Order> orders;
  for (size_t index = 0; index < rails_.size(); ++index) {
    for (size_t count = lanes_missing(index, now); count != 0; --count) {
      if (LaneBudget::Permit permit = budget_.take(now)) {
        orders.push_back({index, rails_[index].route, std::move(permit)});
      } else {
        rails_[index].next_dial = now + redial_interval;
      }
    }
  }
  for (const Order& order : orders) {
    ++rails_[order.rail_index].dials;
  }
  return orders;
}

void Striper::on_lane(size_t rail_index, Lane::Owner& owner, Lane::Connection connection, Poller& poller) {
  // Until it has been measured, it is taken to be like the others.
  const double rate = outbound.lanes.empty() ? last_bytes_per_second_ : outbound.lanes.back().bytes_per_second;
  OutboundLane& lane = outbound.lanes.emplace_back(owner, std::move(connection), poller);
  lane.rail_index = rail_index;
  lane.bytes_per_second = rate;
  --rails_[rail_index].dials;
  rails_[rail_index].has_failed = false;
  is_settling_ = true;
  restart_period();
}

void Striper::on_no_lane(size_t rail_index, Time now) {
  RailState& rail = rails_[rail_index];
  --rail.dials;
  rail.has_failed = true;
  rail.next_dial = now + redial_interval;
}

void Striper::on_break() {
  outbound.close_all();
  for (RailState& rail : rails_) {
    rail.dials = 0;
    rail.measured = {};
  }
  wants_lanes_ = false;
  is_settling_ = true;
  main_total_ = {};
  restart_period();
}

}  // namespace weft::link::tcp
