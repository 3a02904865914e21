// Which receive takes which message: tags, sources, peek, claim, discard and cancel.
#include <algorithm>
#include <numeric>
#include <random>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

class Matching : public WithPair {
 protected:
  void inject(uint64_t tag, uint64_t value) { WEFT_POST(fi_tinject(a, &value, sizeof value, to_b, tag)); }

  uint64_t take(uint64_t tag, uint64_t ignore = 0) {
    uint64_t value = 0;
    post_receive(b, {.buffer = bytes_of(value), .tag = tag, .ignore = ignore});
    b.rx.next();
    return value;
  }

  int peek_error(uint64_t tag) {
    post_receive(b, {.tag = tag, .flags = FI_PEEK});
    return b.rx.any().error;
  }
};
WEFT_ON_PATHS(Matching, all_paths);

TEST_P(Matching, EveryBitOfTheTagCounts) {
  for (uint64_t bit = 0; bit < 64; ++bit) {
    inject(uint64_t{1} << bit, bit);
  }
  for (uint64_t bit = 64; bit-- > 0;) {
    ASSERT_EQ(take(uint64_t{1} << bit), bit);
  }
}

TEST_P(Matching, IgnoredBitsMatchAnythingAndTheEntryGivesTheSentTag) {
  inject(0x2200, 1);
  inject(0x1134, 2);
  uint64_t value = 0;
  post_receive(b, {.buffer = bytes_of(value), .tag = 0x11ff, .ignore = 0xff});
  EXPECT_EQ(b.rx.next().tag, 0x1134U);
  EXPECT_EQ(value, 2U);
  EXPECT_EQ(take(0, ~uint64_t{0}), 1U);
}

TEST_P(Matching, TaggedAndPlainMessagesNeverMeet) {
  uint64_t value = 0;
  post_receive(b, {.buffer = bytes_of(value), .context = context(1)});
  inject(0, 5);
  await_arrival(b, 0);
  EXPECT_EQ(take(0), 5U);
  WEFT_CHECK(fi_cancel(b.id(), context(1)));
  b.rx.next_error();
  post_receive(b, {.buffer = bytes_of(value), .tag = 0, .ignore = ~uint64_t{0}});
  WEFT_POST(fi_inject(a, "12345678", 8, to_b));
  EXPECT_TRUE(b.rx.stays_empty());
}

TEST_P(Matching, TheEarliestPostingWinsInADeepQueueOfMixedMasks) {
  constexpr size_t depth = 300;
  constexpr std::array<uint64_t, 3> masks{0, 0xff, ~uint64_t{0}};
  for (size_t i = 0; i < depth; ++i) {
    post_receive(b, {.peer = i % 2 == 0 ? to_a : FI_ADDR_UNSPEC,
                     .tag = 0x4200,
                     .ignore = masks[i % masks.size()],
                     .context = context(i)});
  }
  for (size_t i = 0; i < depth; ++i) {
    WEFT_POST(fi_tinject(a, nullptr, 0, to_b, 0x4200));
    ASSERT_EQ(b.rx.next().op_context, context(i));
  }
}

TEST_P(Matching, DeepQueuesMatchInAnyOrder) {
  std::vector<uint64_t> tags(2000);
  std::iota(tags.begin(), tags.end(), 0);
  std::shuffle(tags.begin(), tags.end(), std::mt19937(1));
  for (uint64_t tag = 0; tag < tags.size(); ++tag) {
    post_receive(b, {.tag = tag << 8, .ignore = tag % 2 * 0xff, .context = context(tag)});
  }
  for (const uint64_t tag : tags) {
    WEFT_POST(fi_tinject(a, nullptr, 0, to_b, tag << 8));
    ASSERT_EQ(b.rx.next().op_context, context(tag));
  }
  for (uint64_t tag = 0; tag < tags.size(); ++tag) {
    inject(tag << 8, tag);
  }
  for (const uint64_t tag : tags) {
    ASSERT_EQ(take(tag << 8, tag % 2 * 0xff), tag);
  }
}

TEST_P(Matching, ADirectedReceiveTakesOnlyItsSource) {
  const Endpoint other;
  const fi_addr_t to_other = b.insert(other.name());
  const fi_addr_t other_to_b = other.insert(b.name());
  for (const auto tag : plain_and_tagged) {
    post_receive(b, {.peer = to_other, .tag = tag, .context = context(1)});
    post_send(a, {.peer = to_b, .tag = tag, .flags = FI_DELIVERY_COMPLETE});
    EXPECT_TRUE(b.rx.stays_empty());
    post_send(other, {.peer = other_to_b, .tag = tag});
    const Completion first = b.rx.next();
    EXPECT_EQ(first.op_context, context(1));
    EXPECT_EQ(first.source, to_other);
    post_receive(b, {.peer = to_a, .tag = tag});
    EXPECT_EQ(b.rx.next().source, to_a);
  }
}

TEST_P(Matching, ASenderMayBeInsertedAfterItsMessageArrived) {
  const Endpoint other;
  const fi_addr_t other_to_b = other.insert(b.name());
  post_send(other, {.peer = other_to_b, .tag = 1});
  EXPECT_EQ(await_arrival(b, 1).source, FI_ADDR_NOTAVAIL);
  const fi_addr_t to_other = b.insert(other.name());
  post_receive(b, {.peer = to_other, .tag = 1});
  EXPECT_EQ(b.rx.next().source, to_other);
  other.tx.next();
  deliver(b, to_other, other);
}

TEST_P(Matching, WithoutTheCapabilityTheSourceOfAReceiveIsIgnored) {
  const Pair plain(GetParam(), {.caps = FI_MSG});
  post_receive(plain.b, {.peer = 1234, .context = context(1)});
  post_send(plain.a, {.peer = plain.to_b});
  EXPECT_EQ(plain.b.rx.next().op_context, context(1));
}

TEST_P(Matching, APeekThatFindsNothingIsAnErrorEntryAndIsNotLeftPosted) {
  post_receive(b, {.tag = 3, .context = context(1), .flags = FI_PEEK});
  const Completion miss = b.rx.next_error();
  EXPECT_EQ(miss.error, FI_ENOMSG);
  EXPECT_EQ(miss.op_context, context(1));
  inject(3, 33);
  EXPECT_TRUE(b.rx.stays_empty());
  EXPECT_EQ(take(3), 33U);
}

TEST_P(Matching, APeekDescribesTheMessageAndLeavesIt) {
  for (const size_t size : protocol_sizes) {
    Bytes sent = pattern(size);
    post_send(a, {.buffer = sent, .peer = to_b, .tag = 3, .data = 99, .flags = FI_REMOTE_CQ_DATA});
    const Completion seen = await_arrival(b, 3);
    EXPECT_EQ(seen.len, size);
    EXPECT_EQ(seen.tag, 3U);
    EXPECT_EQ(seen.data, 99U);
    EXPECT_EQ(seen.source, to_a);
    EXPECT_EQ(seen.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
    Bytes received(size);
    post_receive(b, {.buffer = received, .tag = 3});
    b.rx.next();
    a.tx.next();
    EXPECT_TRUE(same_bytes(received, sent));
  }
}

TEST_P(Matching, AClaimedMessageIsFoundByItsContextAlone) {
  for (const size_t size : protocol_sizes) {
    std::array<Bytes, 2> sent{pattern(size, 0), pattern(size, 1)};
    std::array<fi_context, 2> claims{};
    for (const size_t i : {0, 1}) {
      post_send(a, {.buffer = sent[i], .peer = to_b, .tag = 3});
      await_arrival(b, 3);
      post_receive(b, {.tag = 3, .context = &claims[i], .flags = FI_PEEK | FI_CLAIM});
      EXPECT_EQ(b.rx.next().len, size);
      EXPECT_EQ(peek_error(3), FI_ENOMSG);
    }
    for (const size_t i : {1, 0}) {
      Bytes received(size);
      post_receive(b, {.buffer = received, .peer = 0, .tag = 0, .context = &claims[i], .flags = FI_CLAIM});
      const Completion arrival = b.rx.next();
      EXPECT_EQ(arrival.op_context, &claims[i]);
      EXPECT_EQ(arrival.tag, 3U);
      EXPECT_TRUE(same_bytes(received, sent[i]));
    }
    a.tx.drain(2);
  }
}

TEST_P(Matching, ADiscardedMessageIsGoneAndItsSendCompletes) {
  for (const size_t size : protocol_sizes) {
    for (const bool claim_first : {false, true}) {
      SCOPED_TRACE(testing::Message() << size << " bytes, claimed " << claim_first);
      Bytes sent = pattern(size);
      fi_context claim{};
      post_send(a, {.buffer = sent, .peer = to_b, .tag = 3, .flags = FI_MATCH_COMPLETE});
      await_arrival(b, 3);
      if (claim_first) {
        post_receive(b, {.tag = 3, .context = &claim, .flags = FI_PEEK | FI_CLAIM});
        b.rx.next();
      }
      post_receive(b, {.tag = 3, .context = &claim, .flags = FI_DISCARD | (claim_first ? FI_CLAIM : FI_PEEK)});
      EXPECT_EQ(b.rx.next().op_context, &claim);
      a.tx.next();
      EXPECT_EQ(peek_error(3), FI_ENOMSG);
    }
  }
}

TEST_P(Matching, ClosingDropsPostedUnexpectedAndClaimedMessagesQuietly) {
  fi_context claim{};
  inject(1, 1);
  inject(2, 2);
  await_arrival(b, 2);
  post_receive(b, {.tag = 2, .context = &claim, .flags = FI_PEEK | FI_CLAIM});
  b.rx.next();
  post_receive(b, {.tag = 3});
  b.endpoint.reset();
  EXPECT_TRUE(b.rx.stays_empty());
  EXPECT_TRUE(a.tx.stays_empty());
}

TEST_P(Matching, ACancelledReceiveEndsInAnErrorAndTakesNothing) {
  for (const auto tag : plain_and_tagged) {
    for (const size_t i : {0, 1, 2}) {
      post_receive(b, {.tag = tag, .context = context(i)});
    }
    EXPECT_EQ(fi_cancel(b.id(), context(1)), 0);
    const Completion cancelled = b.rx.next_error();
    EXPECT_EQ(cancelled.error, FI_ECANCELED);
    EXPECT_EQ(cancelled.op_context, context(1));
    EXPECT_EQ(cancelled.flags, FI_RECV | (tag ? FI_TAGGED : FI_MSG));
    for (const size_t i : {0, 2}) {
      post_send(a, {.peer = to_b, .tag = tag});
      EXPECT_EQ(b.rx.next().op_context, context(i));
    }
  }
}

TEST_P(Matching, CancellingWhatHasCompletedAddsNoEntry) {
  post_receive(b, {.context = context(1)});
  post_send(a, {.peer = to_b});
  b.rx.next();
  fi_cancel(b.id(), context(1));
  EXPECT_TRUE(b.rx.stays_empty());
}

TEST_P(Matching, ACancelledSendEndsOnceAndArrivesOnlyIfItSucceeded) {
  Bytes sent = pattern(MiB);
  Bytes received(MiB);
  post_send(a, {.buffer = sent, .peer = to_b, .tag = 3, .context = context(1)});
  await_arrival(b, 3);
  fi_cancel(a.id(), context(1));
  progress_for();
  post_receive(b, {.buffer = received, .tag = 3});
  const Completion ending = a.tx.any();
  if (ending.error == 0) {
    b.rx.next();
    EXPECT_TRUE(same_bytes(received, sent));
  } else {
    EXPECT_EQ(ending.error, FI_ECANCELED);
    progress_for();
    const auto arrival = b.rx.poll();
    EXPECT_TRUE(!arrival || arrival->error != 0);
  }
  EXPECT_TRUE(a.tx.stays_empty());
}

TEST_P(Matching, AReceiveSurvivesTheCancellationOfTheSendThatItHadMatched) {
  Bytes sent = pattern(8 * MiB);
  Bytes received(sent.size());
  post_send(a, {.buffer = sent, .peer = to_b, .tag = 3, .context = context(1)});
  await_arrival(b, 3);
  post_receive(b, {.buffer = received, .tag = 3});
  fi_cancel(a.id(), context(1));
  const bool cancelled = a.tx.any().error == FI_ECANCELED;
  inject(3, 33);
  EXPECT_EQ(b.rx.next().len, cancelled ? sizeof(uint64_t) : sent.size());
}

TEST_P(Matching, AClaimEndsInAnErrorIfItsSendIsCancelled) {
  Bytes buffer(MiB);
  fi_context claim{};
  post_send(a, {.buffer = buffer, .peer = to_b, .tag = 3, .context = context(1), .flags = FI_MATCH_COMPLETE});
  await_arrival(b, 3);
  post_receive(b, {.tag = 3, .context = &claim, .flags = FI_PEEK | FI_CLAIM});
  b.rx.next();
  EXPECT_EQ(fi_cancel(a.id(), context(1)), 0);
  EXPECT_EQ(a.tx.next_error().error, FI_ECANCELED);
  post_receive(b, {.buffer = buffer, .tag = 3, .context = &claim, .flags = FI_CLAIM});
  EXPECT_EQ(b.rx.next_error().error, FI_ECANCELED);
  EXPECT_THROW(post_receive(b, {.tag = 3, .context = &claim, .flags = FI_CLAIM}), std::runtime_error);
}

}  // namespace
}  // namespace weft::test
