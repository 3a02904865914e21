// Flow control with no link and no clock: the test plays the senders, the application and the timer.
#include "core/flow/flow_control.hpp"

#include <gtest/gtest.h>

#include <list>

#include "core/application.hpp"
#include "core/flow/send_credit.hpp"

namespace weft::core {
namespace {

using namespace std::chrono_literals;

/// The sending side of one session, which obeys what it is told.
class Sender final : private InboundFlow::Sender {
 public:
  Sender(FlowControl& control, Matcher& matcher, Identity identity)
      : flow_(control, *this), matcher_(matcher), identity_(identity) {
    flow_.open();
  }
  Sender(const Sender&) = delete;
  ~Sender() { flow_.close(); }

  /// Sends an eager message that is received at once. False if there is no credit.
  bool send_expected(size_t size) {
    if (!credit.covers(size)) {
      return false;
    }
    credit.spend(size);
    EXPECT_TRUE(flow_.allows({.size = size}));
    flow_.on_eager({.size = size});
    flow_.on_received({.size = size});
    return true;
  }
  void inject_unexpected() {
    matcher_.add(waiting_.emplace_back());
    flow_.on_unexpected(injected);
  }
  /// Injects until it is paused, and returns how many of its messages wait.
  size_t flood() {
    while (!credit.is_paused()) {
      inject_unexpected();
    }
    return waiting_.size();
  }
  void have_one_received() {
    matcher_.remove(waiting_.front());
    waiting_.pop_front();
    flow_.on_unexpected_gone(injected);
  }

  SendCredit credit;

 private:
  static constexpr MessageInfo injected{.flags = wire::injected | wire::tagged};

  void send_control(const wire::Header& header) override {
    if (header.kind == wire::Kind::credit) {
      credit.on_credit(header, 0);
    } else if (header.kind == wire::Kind::recall) {
      EXPECT_TRUE(flow_.on_surrender(credit.surrender(header.count)));
    } else {
      credit.set_paused(header.kind == wire::Kind::pause);
    }
  }
  void wake() override {}
  Identity identity() const override { return identity_; }
  os::Text sender_name() const override { return os::Text("sender", identity_); }

  InboundFlow flow_;
  Matcher& matcher_;
  Identity identity_;
  std::list<Envelope> waiting_;
};

class FlowControlAlone : public testing::Test {
 protected:
  FlowControlAlone() { completions.bind(false, application.queue); }

  Sender& connect() { return senders.emplace_back(control, queues.matcher(true), senders.size() + 1); }
  void post(Identity source, bool tagged = true) {
    ASSERT_EQ(queues.post(completions, {.tagged = tagged, .tag = 1}, source), 0);
  }

  /// The application polls for that long, and `meanwhile` runs before each check.
  void poll_for(
      os::Duration length, const std::function<void()>& meanwhile = [] {}) {
    for (const os::Time end = now + length; now < end; now += FlowControl::check_interval) {
      meanwhile();
      control.check(now, ++polls);
    }
  }
  /// Returns how many of the sender's messages wait in the end.
  size_t flood_for(
      os::Duration length, Sender& sender, const std::function<void()>& meanwhile = [] {}) {
    poll_for(length, [&] {
      sender.flood();
      meanwhile();
    });
    return sender.flood();
  }

  static constexpr size_t cap = 100;
  static constexpr Limits limits{.budget_bytes = 1 << 20,
                                 .envelopes = cap,
                                 .envelopes_of_innocent = 4,
                                 .held_bytes_max = 64 * cap * Limits::envelope_bytes};

  Application application;
  Completions completions;
  MatchQueues queues;
  FlowControl control{limits, queues, completions, [] {}};
  std::list<Sender> senders;
  os::Time now;
  uint64_t polls = 0;
};

TEST_F(FlowControlAlone, CreditReturnsAsMessagesAreReceivedAndAllOfItWhenThePeerGoes) {
  Sender& sender = connect();
  for (int i = 0; i < 10'000; ++i) {
    ASSERT_TRUE(sender.send_expected(1000)) << i;
  }
  EXPECT_LT(control.budget().unpromised(), limits.budget_bytes);
  senders.clear();
  EXPECT_EQ(control.budget().unpromised(), limits.budget_bytes);
}

TEST_F(FlowControlAlone, QuietPeersGiveBackTheirCreditWhenTheBudgetIsLow) {
  while (!control.budget().is_low()) {
    connect();
  }
  poll_for(2 * FlowControl::check_interval);
  EXPECT_GE(control.budget().unpromised(), limits.budget_bytes / 2);
}

TEST_F(FlowControlAlone, OnlyTheSenderOfAFloodIsPausedAndOnlyUntilThereIsRoom) {
  Sender& flooder = connect();
  Sender& innocent = connect();
  EXPECT_EQ(flooder.flood(), cap);
  innocent.inject_unexpected();
  EXPECT_FALSE(innocent.credit.is_paused());
  flooder.have_one_received();
  EXPECT_TRUE(flooder.credit.is_paused());
  flooder.have_one_received();
  EXPECT_FALSE(flooder.credit.is_paused());
}

TEST_F(FlowControlAlone, TheCapsRiseQuicklyForAReceiveThatThePausedSenderCouldMatch) {
  Sender& flooder = connect();
  post(1);
  EXPECT_EQ(flood_for(1s, flooder), 8 * cap);
}

TEST_F(FlowControlAlone, TheCapsRiseThoughAnotherPeersMessagesKeepBeingReceived) {
  Sender& flooder = connect();
  Sender& heart = connect();
  post(1);
  const auto beat = [&] {
    heart.inject_unexpected();
    heart.have_one_received();
    post(2, false);
    queues.fail_receives(completions, 2, link::Failure::plain(FI_ECANCELED));
  };
  EXPECT_EQ(flood_for(6s, flooder, beat), 2 * cap);
}

// As an MPI rank does, it also keeps a receive of the other kind posted for any source.
TEST_F(FlowControlAlone, AReceiverThatWaitsForAThirdPeerGrowsSlowlyAndNeverFails) {
  Sender& flooder = connect();
  post(2);
  post(any_source, false);
  EXPECT_EQ(flood_for(4s, flooder), cap);
  EXPECT_EQ(flood_for(20s, flooder), 2 * cap);
  EXPECT_EQ(flood_for(1min, flooder), 4 * cap);
  EXPECT_EQ(flood_for(2h, flooder), 64 * cap);
  EXPECT_TRUE(application.entries().empty());
}

TEST_F(FlowControlAlone, AtTheHardLimitOnlyTheReceivesThatWantThePausedSenderFail) {
  Sender& flooder = connect();
  post(1);
  post(2);
  EXPECT_EQ(flood_for(10s, flooder), 64 * cap);
  EXPECT_EQ(application.codes(), std::vector{ENOBUFS});
  EXPECT_TRUE(queues.awaits(2));
}

}  // namespace
}  // namespace weft::core
