// What takes minutes or gigabytes for real, on the simulation's clock and with small limits.
#include <gtest/gtest.h>

#include <functional>

#include "os/log.hpp"
#include "sim/process.hpp"

namespace weft::core {
namespace {

using namespace std::chrono_literals;

std::vector<std::string> alerts;

/// Processes on two hosts. The first two know each other as address 0.
class LongWaits : public testing::Test {
 protected:
  LongWaits() {
    alerts.clear();
    os::log_sink = [](os::Severity severity, const os::Text& line) {
      if (severity <= os::Severity::job_alert) {
        alerts.emplace_back(line.view());
      }
    };
  }
  ~LongWaits() override { os::log_sink = nullptr; }

  void start(const Config& config, link::Address::Kind kind = link::Address::Kind::closed) {
    sender.emplace(near, 1, kind, config);
    receiver.emplace(far, 2, kind, config);
    sender->addresses().insert(receiver->address());
    receiver->addresses().insert(sender->address());
  }

  /// Lets time pass until `is_done` or for `limit`, and returns how much did.
  os::Duration run(os::Duration limit, const std::function<bool()>& is_done = {}) {
    const os::Time began = world.now;
    while (world.now - began < limit && !(is_done && is_done())) {
      world.carry();
      for (auto* process : {&sender, &receiver}) {
        if (*process && !(process == &receiver && receiver_is_stopped)) {
          (*process)->serve();
          if (process == &sender || !receiver_computes) {
            (*process)->worker().progress();
          }
        }
      }
      world.now += std::clamp<os::Duration>((world.now - began) / 100, 100us, 100ms);
    }
    return world.now - began;
  }

  ssize_t send(uint64_t tag, uint64_t flags = 0) {
    return sender->context().transmit({.kind = Request::Kind::tagged,
                                       .flags = flags,
                                       .completion = {.context = this, .entry = (flags & FI_INJECT) == 0},
                                       .tag = tag});
  }
  void receive(uint64_t tag, uint64_t flags = 0) {
    ASSERT_EQ(receiver->context().receive(
                  {.tagged = true, .flags = flags, .completion = {.context = this, .entry = true}, .tag = tag}),
              0);
  }
  /// The error of a process's next entry, or -1 if none comes within `limit`.
  int next_error(sim::Process& process, os::Duration limit) {
    std::optional<Completion> entry;
    elapsed = run(limit, [&] { return (entry = process.next_completion()).has_value(); });
    cause = entry ? link::Failure::explain(entry->failure.detail).view() : "";
    return entry ? entry->failure.code : -1;
  }
  void connect() {
    ASSERT_EQ(send(0, FI_DELIVERY_COMPLETE), 0);
    ASSERT_EQ(next_error(*sender, 1s), 0);
  }
  /// Injects for that long, whenever it may, and returns how many that made.
  size_t flood(os::Duration length, const std::function<void()>& meanwhile = {}) {
    size_t sent = 0;
    run(length, [&] {
      for (int burst = 0; burst < 8 && send(1, FI_INJECT) == 0; ++burst) {
        ++sent;
      }
      if (meanwhile) {
        meanwhile();
      }
      return false;
    });
    return sent;
  }

  static constexpr link::Options like_kernel{.waits_like_kernel = true, .warns = true};
  static constexpr Limits small{
      .envelopes = 100, .envelopes_of_innocent = 2, .held_bytes_max = 1000 * Limits::envelope_bytes};

  sim::World world{1};
  sim::Host near{world, 1};
  sim::Host far{world, 2};
  std::optional<sim::Process> sender;
  std::optional<sim::Process> receiver;
  bool receiver_is_stopped = false;
  bool receiver_computes = false;
  os::Duration elapsed{};
  std::string cause;
};

TEST_F(LongWaits, LikeTheKernelASessionOutlastsFourteenMinutesOfSilenceWithOneLine) {
  start({.link = like_kernel});
  connect();
  world.dark_host = far.number();
  ASSERT_EQ(send(1, FI_INJECT), 0);
  receive(1);
  run(29s);
  EXPECT_TRUE(alerts.empty());
  run(5s);
  EXPECT_EQ(alerts.size(), 2U) << "one from each end";
  EXPECT_EQ(next_error(*sender, 13min + 30s), -1);
  EXPECT_EQ(alerts.size(), 2U);
  world.dark_host.reset();
  EXPECT_EQ(next_error(*receiver, 3s), 0);
}

TEST_F(LongWaits, LikeTheKernelSilenceEndsInAnErrorAfterTwoMinutesOrFifteen) {
  start({.link = like_kernel});
  for (const auto limit : {2min, 15min}) {
    world.dark_host = far.number();
    ASSERT_EQ(send(1, FI_DELIVERY_COMPLETE), 0);
    EXPECT_EQ(next_error(*sender, 20min), FI_ETIMEDOUT);
    EXPECT_NEAR(elapsed / 1s, limit / 1s, 3);
    world.dark_host.reset();
    connect();
  }
}

TEST_F(LongWaits, AnInjectLostOnTheWayToAHostAndPortLetsNothingPassIt) {
  start({}, link::Address::Kind::open);
  world.dark_host = far.number();
  ASSERT_EQ(send(1, FI_INJECT), 0);
  EXPECT_EQ(next_error(*sender, 1min), FI_ETIMEDOUT);
  world.dark_host.reset();
  receive(1);
  ASSERT_EQ(send(1), 0);
  EXPECT_EQ(next_error(*sender, 1s), FI_ECONNRESET);
  EXPECT_EQ(next_error(*receiver, 1s), FI_ECONNRESET);
}

TEST_F(LongWaits, ClosingGivesAStoppedPeerFifteenMinutesAndSaysSo) {
  start({});
  connect();
  receiver_is_stopped = true;
  ASSERT_EQ(send(1), 0);
  Context& context = sender->context();
  context.begin_closing();
  EXPECT_NEAR(run(1h, [&] { return !context.linger(); }) / 1s, 15 * 60, 1);
  EXPECT_EQ(context.conclude().code, FI_ETIMEDOUT);
  ASSERT_EQ(alerts.size(), 2U);
  EXPECT_TRUE(alerts[0].starts_with("closing waits for process2")) << alerts[0];
  EXPECT_TRUE(alerts[1].starts_with("1 completed send may be lost: lost process2")) << alerts[1];
}

TEST_F(LongWaits, AWriteThatAlwaysFailsEndsItsSessionAtTheTimeout) {
  for (const int error : {ENOBUFS, ENOMEM, EPERM}) {
    start({.link = {.timeout = 5s}});
    connect();
    world.write_error = error;
    ASSERT_EQ(send(1, FI_DELIVERY_COMPLETE), 0);
    EXPECT_EQ(next_error(*sender, 10s), error) << cause;
    world.write_error = 0;
  }
}

TEST_F(LongWaits, AComputingReceiverKeepsItsCapsWhateverItHasPosted) {
  start({.limits = small});
  connect();
  receive(2);
  receiver_computes = true;
  flood(1s);
  EXPECT_EQ(flood(1min), 0U);
  EXPECT_EQ(next_error(*receiver, 1s), -1);
}

TEST_F(LongWaits, AConsumingReceiverKeepsItsCaps) {
  start({.limits = small});
  connect();
  receive(2);
  os::Time next_receive = world.now;
  flood(1min, [&] {
    if (world.now >= next_receive) {
      receive(1);
      next_receive = world.now + 100ms;
    }
    EXPECT_LT(receiver->context().flow_control().budget().held_bytes(), 200 * Limits::envelope_bytes);
  });
}

TEST_F(LongWaits, AReceiverThatAsksForNothingGetsRoomLateAndNoError) {
  start({.limits = small});
  connect();
  flood(1s);
  EXPECT_EQ(flood(3s), 0U);
  EXPECT_GT(flood(3s), 0U);
  flood(1min);
  EXPECT_EQ(next_error(*receiver, 1s), -1);
}

TEST_F(LongWaits, AtTheHardLimitAReceiveFailsWithItsNameAndNothingIsDropped) {
  start({.limits = small});
  connect();
  receive(2);
  const size_t sent = flood(20s);
  EXPECT_NEAR(sent, 1000, 100);
  EXPECT_EQ(next_error(*receiver, 1s), ENOBUFS);
  EXPECT_NE(cause.find("hard limit"), std::string::npos) << cause;
  for (size_t i = 0; i < sent; ++i) {
    receive(1);
    ASSERT_EQ(next_error(*receiver, 1s), 0);
  }
}

TEST_F(LongWaits, PeekingForAMessageRaisesTheCapsToo) {
  start({.limits = small});
  connect();
  int last_error = FI_ENOMSG;
  const auto peek = [&] {
    receive(2, FI_PEEK);
    const int error = receiver->next_completion().value_or(Completion()).failure.code;
    last_error = last_error == FI_ENOMSG ? error : last_error;
  };
  EXPECT_NEAR(flood(3s, peek), 1000, 100);
  flood(10s, peek);
  EXPECT_EQ(last_error, ENOBUFS);
}

TEST_F(LongWaits, DepartedPeersAreForgottenThoughTheirAddressesStay) {
  start({.directed_receives = true}, link::Address::Kind::open);
  const link::SessionTable& table = sender->context().sessions();
  const link::Identity first_place = link::identity_of(far.ip(0), 1000);
  for (uint16_t port = 1000; port < 1600; ++port) {
    receiver.emplace(far, port, link::Address::Kind::open, Config());
    const fi_addr_t address = sender->addresses().insert(receiver->address());
    ASSERT_EQ(sender->context().transmit(
                  {.flags = FI_DELIVERY_COMPLETE, .destination = address, .completion = {.entry = true}}),
              0);
    ASSERT_EQ(next_error(*sender, 1s), 0);
    ASSERT_TRUE(port != 1000 || table.resolve(first_place) == receiver->identity());
    receiver->context().begin_closing();
    run(1s, [&] { return !receiver->context().linger(); });
  }
  run(1s);
  EXPECT_LE(table.sessions().size(), 128U);
  EXPECT_EQ(table.resolve(first_place), first_place);
}

TEST_F(LongWaits, ACounterOfDeferredWorkIsKeptOnlyWhileSomethingNeedsIt) {
  start({});
  Triggers triggers;
  const auto retain_one = [&](bool is_needed) {
    const auto counter = std::make_shared<Counter>(std::make_shared<os::Alarm>(false), triggers, false);
    receiver->context().retain(counter);
    EXPECT_TRUE(!is_needed || receiver->context().receive({.completion = {.counter = counter.get()}}) == 0);
    return std::weak_ptr(counter);
  };
  const auto needed = retain_one(true);
  const auto spent = retain_one(false);
  for (int i = 0; i < 100; ++i) {
    retain_one(false);
  }
  EXPECT_FALSE(needed.expired());
  EXPECT_TRUE(spent.expired());
}

}  // namespace
}  // namespace weft::core
