// Striping and failover, on the simulation's network and clock.
#include <gtest/gtest.h>

#include <functional>

#include "link/flow.hpp"
#include "link/tcp/lane_policy.hpp"
#include "link/tcp/stall_watch.hpp"

namespace weft::link::tcp {
namespace {

/// The width that a policy has most of the time, on a congested network that gives `rate` for a width.
size_t usual_width(size_t rails, size_t streams_max, const std::function<double(double)>& rate) {
  LanePolicy policy;
  std::map<size_t, int> periods;
  for (Time now; now < Time(60s); now += 40ms) {
    policy.on_period(now, rate(static_cast<double>(std::max<size_t>(policy.width(), 1))), true, rails, streams_max);
    ++periods[policy.width()];
  }
  const auto most = std::max_element(periods.begin(), periods.end(),
                                     [](const auto& one, const auto& other) { return one.second < other.second; });
  EXPECT_GT(most->second, 1480) << "of 1,500 periods";
  return most->first;
}

TEST(LanePolicy, WidensOnlyWhileThatHelps) {
  const auto plain = [](double /*width*/) { return 1e9; };
  const auto capped = [](double width) { return width * 1e8; };
  EXPECT_EQ(usual_width(1, 16, plain), 0U);
  EXPECT_EQ(usual_width(2, 16, plain), 1U);
  EXPECT_EQ(usual_width(1, 16, capped), 16U);
  EXPECT_EQ(usual_width(2, 6, capped), 3U);
  EXPECT_EQ(usual_width(1, 16, [](double width) { return std::min(width, 4.0) * 1e8; }), 4U);
}

/// For how long a socket that has bytes out is watched until it counts as stalled, up to a minute.
Duration time_to_stall(const std::function<os::Health(Duration)>& health_after) {
  StallWatch watch;
  Duration time{};
  while (time < 1min && watch.look(Time(1h) + time, health_after(time), {}) == Duration::zero()) {
    time += StallWatch::interval;
  }
  return time;
}

TEST(StallWatch, TellsADeadNetworkFromASlowOneAndFromAStoppedPeer) {
  EXPECT_EQ(time_to_stall([](Duration time) { return os::Health{time, 1, true}; }), 900ms);
  EXPECT_EQ(time_to_stall([](Duration time) { return os::Health{time % 700ms, 1, true}; }), 1min);
  EXPECT_EQ(time_to_stall([](Duration time) { return os::Health{time % 3s, 1, true, 1500ms}; }), 1min);
  EXPECT_EQ(time_to_stall([](Duration time) { return os::Health{time, 1, false, {}, 1, 0, time, time + 1ms}; }), 1min);
}

class Lanes : public Flow {
 protected:
  Lanes() { start(2); }
};

TEST_F(Lanes, OneThatDiesWhileAllOthersAreFullLosesNothing) {
  run(1s);
  ASSERT_GT(world.connection_count(), 2U);
  receiver_is_stopped = true;
  run(1s);
  world.fabrics[1].dead_until = os::never;
  run(1s);
  receiver_is_stopped = false;
  EXPECT_GT(run(2s), 0U);
  finish(2s);
  EXPECT_EQ(counts(*sender, 1).failovers, 1U);
}

TEST_F(Lanes, EachNetworkInTurnFailsWithinTwoSecondsAndIsUsedAgain) {
  run(1s);
  for (const size_t fabric : {0U, 1U}) {
    world.fabrics[fabric].dead_until = world.now + 2s;
    run(500ms);
    EXPECT_GT(run(1500ms), 0U);
    const uint64_t before = counts(*sender, fabric).sent_bytes;
    run(3s);
    EXPECT_GT(counts(*sender, fabric).sent_bytes - before, 1'000'000U);
  }
}

TEST_F(Lanes, BreaksAreCountedOnTheNetworkThatFailed) {
  run(1s);
  world.fabrics[1].dead_until = world.now + 2s;
  run(4s);
  EXPECT_EQ(counts(*sender, 1).breaks, 1U);
  EXPECT_EQ(counts(*sender, 0).breaks + counts(*receiver, 0).breaks, 0U);
  world.fabrics[0].dead_until = world.now + 2s;
  run(6s);
  EXPECT_EQ(counts(*sender, 1).breaks + counts(*receiver, 1).breaks, 1U);
  EXPECT_EQ(counts(*sender, 1).failovers + counts(*receiver, 1).failovers, 1U);
}

TEST_F(Lanes, ANetworkThatDropsFullSizedPacketsIsLeftAlone) {
  for (const size_t fabric : {1U, 0U}) {
    world.fabrics[fabric].packet_bytes_max = 1400;
    world.fabrics[1 - fabric].packet_bytes_max = SIZE_MAX;
    run(3s);
    EXPECT_GE(run(5s), 18U) << "one network carries 19";
  }
}

TEST_F(Lanes, WithNoOtherNetworkThatEndsInAnErrorWhichNamesTheMtu) {
  may_fail = true;
  run(1s);
  world.fabrics[0].packet_bytes_max = world.fabrics[1].packet_bytes_max = 1400;
  run(35s);
  EXPECT_NE(cause.find("check the MTU"), std::string::npos) << cause;
}

TEST_F(Lanes, ASlowNetworkIsDroppedThoughItHasTheMainConnection) {
  world.fabrics[0].bytes_a_round = 100;
  run(4s);
  const uint64_t before = counts(*sender, 0).sent_bytes;
  EXPECT_GE(run(10s), 37U) << "the fast network carries 38";
  EXPECT_EQ(counts(*sender, 0).sent_bytes, before);
}

TEST_F(Lanes, ADeathShowsOnAnotherNetworkWhileTheFirstIsDead) {
  may_fail = true;
  run(1s);
  world.fabrics[0].dead_until = os::never;
  receiver_is_stopped = true;
  receiver->kill();
  receiver.reset();
  run(5s);
  EXPECT_NE(cause.find("refused"), std::string::npos) << cause;
}

TEST_F(Lanes, AStoppedPeerBreaksNoneAndIdleOnesClose) {
  run(1s);
  receiver_is_stopped = true;
  run(5s);
  receiver_is_stopped = false;
  finish(4s);
  EXPECT_EQ(counts(*sender, 0).breaks + counts(*sender, 1).breaks, 0U);
  EXPECT_EQ(world.connection_count(), 1U);
}

}  // namespace
}  // namespace weft::link::tcp
