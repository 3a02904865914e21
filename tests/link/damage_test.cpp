// What a middlebox can and cannot do to an encrypted session.
#include "link/flow.hpp"

namespace weft::link::tcp {
namespace {

class Middlebox : public Flow {
 protected:
  /// Has `change` see the bytes of each of the sender's writes, which start at an offset in a string.
  void intercept(const std::function<void(std::string&, size_t)>& change) {
    world.middlebox = [=](sim::Connection& connection, size_t side, size_t bytes) {
      if (std::string& unsent = connection.ends[side].unsent; side == 0) {
        change(unsent, unsent.size() - bytes);
      }
    };
  }
  /// Whether the bytes of two words of the first message pass in a row.
  bool shows_payload(const Options& of_sender, const Options& of_receiver) {
    start(1, of_sender, of_receiver);
    const std::array<uint64_t, 2> words{1000, 1001};
    bool is_seen = false;
    intercept([&](std::string& bytes, size_t /*start*/) {
      is_seen |= memmem(bytes.data(), bytes.size(), words.data(), sizeof words) != nullptr;
    });
    EXPECT_GT(run(1s), 0U);
    world.middlebox = nullptr;
    return is_seen;
  }
  /// Swallows one more inject, ends the stream as a process that dies does, and refuses connections.
  void fake_death() {
    world.middlebox = [](sim::Connection& connection, size_t side, size_t /*bytes*/) {
      connection.ends[side].unsent.clear();
      connection.ends[side].finished = true;
    };
    world.refuses = true;
    ASSERT_EQ(inject(2), 0);
    run(10ms);
    world.middlebox = nullptr;
  }
  bool is_owing() { return sender->context().sessions().sessions().begin()->second->link()->owes(); }
  ssize_t inject(uint64_t tag) {
    return sender->context().transmit({.kind = core::Request::Kind::tagged, .flags = FI_INJECT, .tag = tag});
  }
};

TEST_F(Middlebox, ReadsPayloadIfBothEndsAllowIt) {
  EXPECT_TRUE(shows_payload({.encrypts = false}, {.encrypts = false}));
}
TEST_F(Middlebox, ReadsNothingIfOnlyTheDiallerAllowsIt) { EXPECT_FALSE(shows_payload({.encrypts = false}, {})); }
TEST_F(Middlebox, ReadsNothingIfOnlyTheAcceptorAllowsIt) { EXPECT_FALSE(shows_payload({}, {.encrypts = false})); }

TEST_F(Middlebox, ThatDamagesReplaysReordersOrCutsCostsOneConnectionEachTime) {
  start(1, {.streams_max = 1});
  run(100ms);
  const std::vector<std::function<void(std::string&, size_t)>> changes{
      [](std::string& bytes, size_t /*start*/) { bytes.back() ^= 1; },
      [](std::string& bytes, size_t start) { bytes += bytes.substr(start); },
      [](std::string& bytes, size_t start) { std::swap(bytes[start], bytes[start + 2]); },
      [](std::string& bytes, size_t start) { bytes.resize(start); },
      [](std::string& bytes, size_t /*start*/) { bytes.pop_back(); }};
  uint32_t count = 0;
  for (const auto& change : changes) {
    intercept([&, is_done = false](std::string& bytes, size_t start) mutable {
      if (bytes.size() - start > 100 && !std::exchange(is_done, true)) {
        change(bytes, start);
      }
    });
    EXPECT_GT(run(1s), 0U);
    EXPECT_EQ(counts(*receiver, 0).damaged, ++count);
  }
  finish(2s);
}

TEST_F(Middlebox, ThatSwallowsTheLastBytesIsFoundOut) {
  is_sending = false;
  start(1);
  ASSERT_EQ(inject(1), 0);
  run(1s);
  for (const size_t kept : {0U, 10U}) {
    ASSERT_EQ(inject(1), 0);
    run(1s);
    intercept([&](std::string& bytes, size_t start) { bytes.resize(start + kept); });
    ASSERT_EQ(inject(2), 0);
    run(10ms);
    world.middlebox = nullptr;
    ASSERT_EQ(receiver->context().receive({.tagged = true, .completion = {.context = this, .entry = true}, .tag = 2}),
              0);
    receiver_collects = false;
    run(12s);
    EXPECT_EQ(receiver->next_completion().value_or(core::Completion{}).tag, 2U);
  }
  EXPECT_EQ(counts(*receiver, 0).damaged, 2U);
}

TEST_F(Middlebox, ThatSwallowsAnAcknowledgementHoldsNothingUp) {
  is_sending = false;
  start(1);
  ASSERT_EQ(inject(1), 0);
  run(1s);
  world.middlebox = [](sim::Connection& connection, size_t /*side*/, size_t /*bytes*/) {
    connection.ends[1].unsent.clear();
  };
  ASSERT_EQ(inject(1), 0);
  run(100ms);
  world.middlebox = nullptr;
  EXPECT_TRUE(is_owing());
  run(8s);
  EXPECT_FALSE(is_owing());
}

TEST_F(Middlebox, ThatEndsTheStreamEarlyDoesNotSettleADebt) {
  is_sending = false;
  start(1);
  ASSERT_EQ(inject(1), 0);
  run(1s);
  fake_death();
  run(300ms);
  EXPECT_TRUE(is_owing());
  world.refuses = false;
  run(1s);
  EXPECT_FALSE(is_owing());
}

TEST_F(Middlebox, ThatDamagesEveryRecordEndsTheSessionAndIsNamed) {
  may_fail = true;
  start(1);
  run(100ms);
  intercept([](std::string& bytes, size_t start) { bytes[start] ^= 1; });
  run(4s);
  EXPECT_EQ(cause, "");
  run(12s);
  EXPECT_NE(cause.find(damage_reason), std::string::npos) << cause;
}

TEST_F(Middlebox, ThatDamagesEveryRecordOfOneNetworkIsAvoided) {
  start(2);
  run(1s);
  for (const uint8_t fabric : {0, 1}) {
    world.middlebox = [=](sim::Connection& connection, size_t side, size_t /*bytes*/) {
      connection.ends[side].unsent.back() ^= connection.ends[side].place.ip.bytes[2] == fabric ? 1 : 0;
    };
    EXPECT_GT(run(10s), 25U) << "one network carries 38";
  }
}

TEST_F(Middlebox, ThatFakesThePeersDeathCannotHaveASendSkipped) {
  is_sending = receiver_collects = false;
  start(1);
  ASSERT_EQ(inject(1), 0);
  run(1s);
  fake_death();
  run(2s);
  world.refuses = false;
  ASSERT_EQ(receiver->context().receive({.tagged = true, .completion = {.context = this, .entry = true}, .tag = 3}), 0);
  may_fail = true;
  inject(3);
  run(2s);
  EXPECT_NE(cause.find(severed_reason), std::string::npos) << cause;
  EXPECT_EQ(receiver->next_completion().value_or(core::Completion{}).failure.code, FI_ECONNRESET);
}

}  // namespace
}  // namespace weft::link::tcp
