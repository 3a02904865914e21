// Striping and failover, on the simulation's network and clock.
#include <gtest/gtest.h>

#include <functional>
#include <numeric>

#include "link/tcp/lane_policy.hpp"
#include "link/tcp/stall_watch.hpp"
#include "sim/process.hpp"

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

/// A stream of numbered messages between two hosts that have two networks.
class Lanes : public testing::Test {
 protected:
  static constexpr size_t window = 4;
  static constexpr size_t message_words = 64 << 10;

  Lanes() {
    world.fabrics.assign(2, {.bytes_a_round = 2000});
    sender.emplace(near, 1, Address::Kind::closed, core::Config{});
    receiver.emplace(far, 2, Address::Kind::closed, core::Config{});
    sender->addresses().insert(receiver->address());
  }

  static std::vector<uint64_t> message(uint64_t number) {
    std::vector<uint64_t> words(message_words);
    std::iota(words.begin(), words.end(), number * message_words);
    return words;
  }

  void pump_sender() {
    while (const auto entry = sender->next_completion()) {
      ASSERT_EQ(entry->failure.code, 0);
      sending.pop_front();
    }
    while (is_sending && sending.size() < window) {
      const iovec part{sending.emplace_back(message(sent++)).data(), message_words * sizeof(uint64_t)};
      ASSERT_EQ(sender->context().transmit({.kind = core::Request::Kind::message,
                                            .flags = FI_DELIVERY_COMPLETE,
                                            .completion = {.context = this, .entry = true},
                                            .size = part.iov_len,
                                            .local = {&part, 1}}),
                0);
    }
  }
  void pump_receiver() {
    while (const auto entry = receiver->next_completion()) {
      ASSERT_EQ(entry->failure.code, 0);
      ASSERT_TRUE(receiving.front() == message(received++));
      receiving.pop_front();
    }
    while (receiving.size() < 2 * window) {
      const iovec part{receiving.emplace_back(message_words).data(), message_words * sizeof(uint64_t)};
      ASSERT_EQ(receiver->context().receive({.completion = {.context = this, .entry = true}, .buffers = {&part, 1}}), 0);
    }
  }
  /// Returns how many messages arrived in that time.
  uint64_t run(Duration length) {
    const uint64_t before = received;
    for (const Time end = world.now + length; world.now < end && !HasFailure(); world.now += 1ms) {
      world.carry();
      sender->serve();
      sender->worker().progress();
      pump_sender();
      if (!receiver_is_stopped) {
        receiver->serve();
        receiver->worker().progress();
        pump_receiver();
      }
    }
    return received - before;
  }
  RailCounts counts(size_t fabric) {
    const auto& rails = sender->context().sessions().rails().rails();
    const auto found =
        std::find_if(rails.begin(), rails.end(), [&](const auto& one) { return one.local == near.ip(fabric); });
    return found != rails.end() ? *found : RailCounts{};
  }

  sim::World world{1};
  sim::Host near{world, 1};
  sim::Host far{world, 2};
  std::deque<std::vector<uint64_t>> sending;
  std::deque<std::vector<uint64_t>> receiving;
  std::optional<sim::Process> sender;
  std::optional<sim::Process> receiver;
  uint64_t sent = 0;
  uint64_t received = 0;
  bool is_sending = true;
  bool receiver_is_stopped = false;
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
  is_sending = false;
  run(2s);
  EXPECT_EQ(received, sent);
  EXPECT_EQ(counts(1).failovers, 1U);
}

TEST_F(Lanes, EachNetworkInTurnFailsWithinTwoSecondsAndIsUsedAgain) {
  run(1s);
  for (const size_t fabric : {0U, 1U}) {
    world.fabrics[fabric].dead_until = world.now + 2s;
    run(500ms);
    EXPECT_GT(run(1500ms), 0U);
    const uint64_t before = counts(fabric).sent_bytes;
    run(3s);
    EXPECT_GT(counts(fabric).sent_bytes - before, 1'000'000U);
  }
}

TEST_F(Lanes, AStoppedPeerBreaksNoneAndIdleOnesClose) {
  run(1s);
  receiver_is_stopped = true;
  run(5s);
  receiver_is_stopped = is_sending = false;
  run(4s);
  EXPECT_EQ(received, sent);
  EXPECT_EQ(counts(0).breaks + counts(1).breaks, 0U);
  EXPECT_EQ(world.connection_count(), 1U);
}

}  // namespace
}  // namespace weft::link::tcp
