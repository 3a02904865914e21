// fi_msg(3), and what fi_tagged(3) shares with it.
#include <algorithm>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

class Messages : public WithPair {
 protected:
  /// Posts both halves of a transfer. The receive comes first or, if `late`, after the message has arrived.
  void post_both(const Message& send, const Message& receive, bool late) {
    if (!late) {
      post_receive(b, receive);
    }
    post_send(a, send);
    if (late) {
      // Sends arrive in order, so a later one proves that this one is there.
      WEFT_POST(fi_tinject(a, nullptr, 0, to_b, marker));
      post_receive(b, {.tag = marker});
      b.rx.next();
      post_receive(b, receive);
    }
  }

  static constexpr uint64_t marker = 0x3a4e4;
};
WEFT_ON_PATHS(Messages, all_paths);

TEST_P(Messages, EverySizeArrivesIntactWhetherExpectedOrNot) {
  for (const size_t size : telling_sizes) {
    Bytes sent = pattern(size, size);
    Bytes padded = sent;
    padded.resize(size + 16);
    for (const auto tag : plain_and_tagged) {
      for (const bool late : {false, true}) {
        SCOPED_TRACE(testing::Message() << size << " bytes, tagged " << tag.has_value() << ", late " << late);
        Bytes received(padded.size());
        post_both({.buffer = sent, .peer = to_b, .tag = tag, .context = context(1)},
                  {.buffer = received, .tag = tag, .context = context(2)}, late);
        const uint64_t kind = tag ? FI_TAGGED : FI_MSG;
        const Completion arrival = b.rx.next();
        EXPECT_EQ(arrival.op_context, context(2));
        EXPECT_EQ(arrival.flags, kind | FI_RECV);
        EXPECT_EQ(arrival.len, size);
        EXPECT_EQ(arrival.tag, tag.value_or(0));
        EXPECT_EQ(arrival.source, to_a);
        const Completion departure = a.tx.next();
        EXPECT_EQ(departure.op_context, context(1));
        EXPECT_EQ(departure.flags, kind | FI_SEND);
        ASSERT_TRUE(same_bytes(received, padded));
      }
    }
  }
}

TEST_P(Messages, EverySmallSizeArrivesWithItsData) {
  for (size_t size = 0; size < 300; ++size) {
    Bytes sent = pattern(size, size);
    Bytes received(size);
    post_both({.buffer = sent, .peer = to_b, .tag = size, .data = ~size, .flags = FI_REMOTE_CQ_DATA},
              {.buffer = received, .tag = size}, size % 2 == 0);
    ASSERT_EQ(b.rx.next().data, ~size);
    a.tx.next();
    ASSERT_TRUE(same_bytes(received, sent));
  }
}

TEST_P(Messages, EachPlainCallDelivers) {
  Bytes sent = pattern(100);
  const auto pieces = cut(sent, {30});
  constexpr uint64_t data = 0x8877665544332211;
  WEFT_POST(fi_send(a, sent.data(), sent.size(), nullptr, to_b, context(0)));
  WEFT_POST(fi_sendv(a, pieces.data(), nullptr, pieces.size(), to_b, context(1)));
  WEFT_POST(fi_inject(a, sent.data(), sent.size(), to_b));
  WEFT_POST(fi_senddata(a, sent.data(), sent.size(), nullptr, data, to_b, context(2)));
  WEFT_POST(fi_injectdata(a, sent.data(), sent.size(), data, to_b));
  for (const bool with_data : {false, false, false, true, true}) {
    Bytes received(100);
    WEFT_POST(fi_recv(b, received.data(), received.size(), nullptr, FI_ADDR_UNSPEC, nullptr));
    const Completion arrival = b.rx.next();
    EXPECT_EQ(arrival.flags, FI_MSG | FI_RECV | (with_data ? FI_REMOTE_CQ_DATA : 0));
    EXPECT_TRUE(!with_data || arrival.data == data);
    EXPECT_TRUE(same_bytes(received, sent));
  }
  a.tx.drain(3);
  EXPECT_TRUE(a.tx.stays_empty()) << "an inject has no completion";
}

TEST_P(Messages, EachTaggedCallDelivers) {
  Bytes sent = pattern(100);
  const auto pieces = cut(sent, {30});
  constexpr uint64_t data = 0x8877665544332211;
  WEFT_POST(fi_tsend(a, sent.data(), sent.size(), nullptr, to_b, 0, context(0)));
  WEFT_POST(fi_tsendv(a, pieces.data(), nullptr, pieces.size(), to_b, 1, context(1)));
  WEFT_POST(fi_tinject(a, sent.data(), sent.size(), to_b, 2));
  WEFT_POST(fi_tsenddata(a, sent.data(), sent.size(), nullptr, data, to_b, 3, context(2)));
  WEFT_POST(fi_tinjectdata(a, sent.data(), sent.size(), data, to_b, 4));
  for (const uint64_t tag : {4, 3, 2, 1, 0}) {
    Bytes received(100);
    const auto parts = cut(received, {1, 99});
    WEFT_POST(fi_trecvv(b, parts.data(), nullptr, parts.size(), FI_ADDR_UNSPEC, tag, 0, nullptr));
    const Completion arrival = b.rx.next();
    EXPECT_EQ(arrival.flags, FI_TAGGED | FI_RECV | (tag >= 3 ? FI_REMOTE_CQ_DATA : 0));
    EXPECT_TRUE(tag < 3 || arrival.data == data);
    EXPECT_TRUE(same_bytes(received, sent));
  }
  a.tx.drain(3);
  EXPECT_TRUE(a.tx.stays_empty()) << "an inject has no completion";
}

TEST_P(Messages, PiecesAreGatheredAndScatteredInOrder) {
  for (const size_t size : {size_t{20}, size_t{3000}, 50 * KiB, MiB + 7}) {
    for (const bool late : {false, true}) {
      SCOPED_TRACE(testing::Message() << size << " bytes, late " << late);
      // Both sides list their pieces backwards, so that treating them as one run of memory shows.
      Bytes sent = pattern(size);
      auto from = cut(sent, {3, 3, size / 2});
      std::reverse(from.begin(), from.end());
      Bytes received(size);
      auto to = cut(received, {1, size / 3, size - 2});
      std::reverse(to.begin(), to.end());
      const auto joined = [](const std::vector<iovec>& pieces) {
        Bytes all;
        for (const iovec& piece : pieces) {
          std::copy_n(static_cast<uint8_t*>(piece.iov_base), piece.iov_len, std::back_inserter(all));
        }
        return all;
      };
      WEFT_POST(fi_sendv(a, from.data(), nullptr, from.size(), to_b, nullptr));
      if (late) {
        progress_for(5ms);
      }
      WEFT_POST(fi_recvv(b, to.data(), nullptr, to.size(), FI_ADDR_UNSPEC, nullptr));
      EXPECT_EQ(b.rx.next().len, size);
      a.tx.next();
      ASSERT_TRUE(same_bytes(joined(to), joined(from)));
    }
  }
}

TEST_P(Messages, AnInjectedBufferMayBeReusedAtOnce) {
  const size_t size = a.domain->info->tx_attr->inject_size;
  Bytes buffer = pattern(size, 1);
  WEFT_POST(fi_inject(a, buffer.data(), size, to_b));
  std::copy_n(pattern(size, 2).begin(), size, buffer.begin());
  post_send(a, {.buffer = buffer, .peer = to_b, .context = context(2), .flags = FI_INJECT | FI_COMPLETION});
  for (const uint64_t seed : {1, 2}) {
    std::fill(buffer.begin(), buffer.end(), 0);
    post_receive(b, {.buffer = buffer});
    b.rx.next();
    EXPECT_TRUE(same_bytes(buffer, pattern(size, seed)));
  }
  EXPECT_EQ(a.tx.next().op_context, context(2)) << "the FI_INJECT flag, unlike the call, keeps the completion";
}

TEST_P(Messages, ATruncatedReceiveIsAnErrorThatDescribesTheMessage) {
  for (const size_t size : protocol_sizes) {
    for (const size_t room : {size_t{0}, size / 2, size - 1}) {
      for (const bool late : {false, true}) {
        SCOPED_TRACE(testing::Message() << size << " bytes into " << room << ", late " << late);
        Bytes sent = pattern(size);
        Bytes received(size);
        post_both({.buffer = sent, .peer = to_b, .tag = 5, .data = 77, .flags = FI_REMOTE_CQ_DATA},
                  {.buffer = std::span(received).first(room), .tag = 5, .context = context(1)}, late);
        const Completion error = b.rx.next_error();
        EXPECT_EQ(error.error, FI_ETRUNC);
        EXPECT_EQ(error.op_context, context(1));
        EXPECT_EQ(error.len, room);
        EXPECT_EQ(error.overflow, size - room);
        EXPECT_EQ(error.tag, 5U);
        EXPECT_EQ(error.data, 77U);
        EXPECT_EQ(error.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
        a.tx.next();
        sent.resize(room);
        sent.resize(size);
        ASSERT_TRUE(same_bytes(received, sent));
        deliver(a, to_b, b);
      }
    }
  }
}

TEST_P(Messages, SendsOfMixedSizesMatchInTheOrderSent) {
  constexpr size_t count = 120;
  constexpr std::array<size_t, 5> sizes{300 * KiB, 4, 20 * KiB, 0, 900};
  std::vector<Bytes> sent;
  std::vector<Bytes> received;
  for (size_t i = 0; i < count; ++i) {
    sent.push_back(pattern(sizes[i % sizes.size()], i));
    received.emplace_back(sent[i].size());
    post_send(a, {.buffer = sent[i], .peer = to_b});
  }
  for (Bytes& buffer : received) {
    post_receive(b, {.buffer = buffer});
  }
  b.rx.drain(count);
  a.tx.drain(count);
  for (size_t i = 0; i < count; ++i) {
    ASSERT_TRUE(same_bytes(received[i], sent[i])) << "message " << i;
  }
}

TEST_P(Messages, BothSidesMaySendFirstAtOnce) {
  Bytes from_a = pattern(2 * MiB, 1);
  Bytes from_b = pattern(2 * MiB, 2);
  Bytes at_a(2 * MiB);
  Bytes at_b(2 * MiB);
  post_send(a, {.buffer = from_a, .peer = to_b, .tag = 1});
  post_send(b, {.buffer = from_b, .peer = to_a, .tag = 2});
  post_receive(b, {.buffer = at_b, .tag = 1});
  post_receive(a, {.buffer = at_a, .tag = 2});
  for (const Endpoint* side : {&a, &b}) {
    side->rx.next();
    side->tx.next();
  }
  EXPECT_TRUE(same_bytes(at_b, from_a));
  EXPECT_TRUE(same_bytes(at_a, from_b));
}

TEST_P(Messages, ASendFlaggedMoreLeavesThoughNoneFollows) {
  uint64_t word = 9;
  post_send(a, {.buffer = bytes_of(word), .peer = to_b, .tag = 1, .flags = FI_MORE});
  EXPECT_EQ(await_arrival(b, 1).len, sizeof word);
}

TEST_P(Messages, BadArgumentsAreRefusedAtTheCall) {
  const fi_info& info = *a.domain->info;
  Bytes buffer(info.tx_attr->inject_size + 1);
  const std::vector<iovec> pieces(std::max(info.tx_attr->iov_limit, info.rx_attr->iov_limit) + 1, {buffer.data(), 1});
  EXPECT_EQ(fi_inject(a, buffer.data(), buffer.size(), to_b), -FI_EMSGSIZE);
  EXPECT_EQ(fi_tinject(a, buffer.data(), buffer.size(), to_b, 0), -FI_EMSGSIZE);
  EXPECT_EQ(try_send(a, {.buffer = buffer, .peer = to_b, .flags = FI_INJECT}), -FI_EMSGSIZE);
  EXPECT_EQ(fi_sendv(a, pieces.data(), nullptr, pieces.size(), to_b, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_recvv(b, pieces.data(), nullptr, pieces.size(), FI_ADDR_UNSPEC, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_send(a, buffer.data(), 1, nullptr, to_b + 100, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_send(a, buffer.data(), 1, nullptr, FI_ADDR_UNSPEC, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_send(a, nullptr, 8, nullptr, to_b, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_recvv(b, nullptr, nullptr, 1, FI_ADDR_UNSPEC, nullptr), -FI_EINVAL);
  deliver(a, to_b, b);
}

class MultiReceive : public WithPair {
 protected:
  MultiReceive() : WithPair({.caps = usual_caps | FI_MULTI_RECV, .bind_flags = FI_SELECTIVE_COMPLETION}) {}

  void set_minimum(size_t minimum) {
    WEFT_CHECK(fi_setopt(b.id(), FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum, sizeof minimum));
  }
};
WEFT_ON_PATHS(MultiReceive, all_paths);

TEST_P(MultiReceive, MessagesArePackedAndTheReleaseComesLast) {
  constexpr size_t count = 12;
  for (const size_t size : {size_t{64}, 4 * KiB, 256 * KiB}) {
    for (const bool late : {false, true}) {
      SCOPED_TRACE(testing::Message() << size << " bytes, late " << late);
      set_minimum(size);
      // Each of three buffers takes four messages.
      std::vector<Bytes> buffers(3, Bytes(4 * size + size / 2));
      std::vector<Bytes> sent;
      for (size_t i = 0; i < count; ++i) {
        sent.push_back(pattern(size, i));
        post_send(a, {.buffer = sent[i], .peer = to_b, .data = i, .flags = FI_REMOTE_CQ_DATA | FI_COMPLETION});
      }
      if (late) {
        progress_for(5ms);
      }
      for (Bytes& buffer : buffers) {
        post_receive(b, {.buffer = buffer, .context = &buffer, .flags = FI_MULTI_RECV | FI_COMPLETION});
      }
      std::array<size_t, 3> filled{};
      for (size_t released = 0; released < buffers.size();) {
        const Completion entry = b.rx.next();
        const auto index = static_cast<size_t>(static_cast<Bytes*>(entry.op_context) - buffers.data());
        if ((entry.flags & FI_RECV) != 0) {
          ASSERT_EQ(entry.data / 4, index);
          ASSERT_EQ(entry.buf, &buffers[index][entry.data % 4 * size]);
          ASSERT_TRUE(same_bytes({static_cast<uint8_t*>(entry.buf), entry.len}, sent[entry.data]));
          ++filled.at(index);
        }
        if ((entry.flags & FI_MULTI_RECV) != 0) {
          ASSERT_EQ(filled.at(index), 4U);
          ++released;
        }
      }
      a.tx.drain(count);
    }
  }
}

TEST_P(MultiReceive, TheReleaseWaitsForALargeMessageThatASmallOneOvertook) {
  set_minimum(64);
  Bytes large = pattern(2 * MiB);
  Bytes buffer(large.size() + 64);
  post_receive(b, {.buffer = buffer, .flags = FI_MULTI_RECV | FI_COMPLETION});
  post_send(a, {.buffer = large, .peer = to_b, .flags = FI_COMPLETION});
  WEFT_POST(fi_inject(a, large.data(), 32, to_b));
  EXPECT_EQ(b.rx.next().flags & FI_MULTI_RECV, 0U);
  if ((b.rx.next().flags & FI_MULTI_RECV) == 0) {
    EXPECT_EQ(b.rx.next().flags, FI_MULTI_RECV);
  }
  EXPECT_TRUE(same_bytes(std::span(buffer).first(large.size()), large));
  a.tx.next();
}

TEST_P(MultiReceive, TheReleaseIsReportedThoughCompletionsAreSuppressed) {
  set_minimum(64);
  Bytes buffer(128);
  Bytes sent = pattern(64);
  post_receive(b, {.buffer = buffer, .context = context(1), .flags = FI_MULTI_RECV});
  WEFT_POST(fi_inject(a, sent.data(), sent.size(), to_b));
  EXPECT_TRUE(b.rx.stays_empty());
  WEFT_POST(fi_inject(a, sent.data(), sent.size(), to_b));
  const Completion release = b.rx.next();
  EXPECT_EQ(release.op_context, context(1));
  EXPECT_NE(release.flags & FI_MULTI_RECV, 0U);
}

TEST_P(MultiReceive, AMessageLargerThanTheWholeBufferIsTruncated) {
  set_minimum(16);
  Bytes buffer(64);
  Bytes sent = pattern(100);
  post_receive(b, {.buffer = buffer, .flags = FI_MULTI_RECV | FI_COMPLETION});
  WEFT_POST(fi_inject(a, sent.data(), sent.size(), to_b));
  const Completion error = b.rx.next_error();
  EXPECT_EQ(error.error, FI_ETRUNC);
  EXPECT_EQ(error.overflow, 36U);
  if ((error.flags & FI_MULTI_RECV) == 0) {
    EXPECT_EQ(b.rx.next().flags, FI_MULTI_RECV);
  }
}

TEST_P(MultiReceive, AMessageThatDoesNotFitTheRestGoesWholeToTheNextBuffer) {
  set_minimum(8);
  Bytes sent = pattern(100);
  for (const bool late : {false, true}) {
    std::vector<Bytes> buffers(2, Bytes(150));
    WEFT_POST(fi_inject(a, sent.data(), sent.size(), to_b));
    WEFT_POST(fi_inject(a, sent.data(), sent.size(), to_b));
    if (late) {
      progress_for();
    }
    for (const size_t i : {0, 1}) {
      post_receive(b, {.buffer = buffers[i], .context = context(i), .flags = FI_MULTI_RECV | FI_COMPLETION});
    }
    EXPECT_EQ(b.rx.next().buf, buffers[0].data());
    const Completion release = b.rx.next();
    EXPECT_EQ(release.flags, FI_MULTI_RECV);
    EXPECT_EQ(release.op_context, context(0));
    EXPECT_EQ(b.rx.next().buf, buffers[1].data());
    EXPECT_TRUE(same_bytes(std::span(buffers[1]).first(sent.size()), sent));
    WEFT_CHECK(fi_cancel(b.id(), context(1)));
    b.rx.next_error();
  }
}

TEST_P(MultiReceive, APartlyFilledBufferCanBeCancelled) {
  set_minimum(16);
  Bytes buffer(KiB);
  post_receive(b, {.buffer = buffer, .context = context(1), .flags = FI_MULTI_RECV | FI_COMPLETION});
  WEFT_POST(fi_inject(a, "word", 4, to_b));
  EXPECT_EQ(b.rx.next().flags, FI_MSG | FI_RECV);
  EXPECT_EQ(fi_cancel(b.id(), context(1)), 0);
  EXPECT_EQ(b.rx.next_error().error, FI_ECANCELED);
}

}  // namespace
}  // namespace weft::test
