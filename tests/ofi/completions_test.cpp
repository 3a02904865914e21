// fi_cq(3): formats, levels, selective completion and errors.
#include <cstring>
#include <random>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

using Completions = OnPath;
WEFT_ON_PATHS(Completions, all_paths);

TEST_P(Completions, EachFormatFillsItsOwnFieldsAndNoMore) {
  const std::array<std::pair<fi_cq_format, size_t>, 4> formats{{{FI_CQ_FORMAT_CONTEXT, sizeof(fi_cq_entry)},
                                                                {FI_CQ_FORMAT_MSG, sizeof(fi_cq_msg_entry)},
                                                                {FI_CQ_FORMAT_DATA, sizeof(fi_cq_data_entry)},
                                                                {FI_CQ_FORMAT_TAGGED, sizeof(fi_cq_tagged_entry)}}};
  for (const auto& [format, size] : formats) {
    SCOPED_TRACE(format);
    const Pair pair(GetParam(), {.format = format});
    constexpr size_t count = 3;
    uint64_t word = 0;
    for (size_t i = 0; i < count; ++i) {
      post_receive(pair.b, {.buffer = bytes_of(word), .tag = i, .context = context(i)});
      post_send(pair.a, {.buffer = bytes_of(word).first(0),
                         .peer = pair.to_b,
                         .tag = i,
                         .data = 10 + i,
                         .flags = FI_REMOTE_CQ_DATA | FI_MATCH_COMPLETE});
    }
    pair.a.tx.drain(count);
    Bytes entries(count * size + 64, 0xee);
    ASSERT_EQ(fi_cq_read(pair.b.rx, entries.data(), count + 1), count);
    for (size_t i = 0; i < count; ++i) {
      fi_cq_tagged_entry entry{nullptr, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, 0, nullptr, 10 + i, i};
      std::memcpy(&entry, &entries[i * size], size);
      EXPECT_EQ(entry.op_context, context(i));
      EXPECT_EQ(entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
      EXPECT_EQ(entry.len, 0U);
      EXPECT_EQ(entry.data, 10 + i);
      EXPECT_EQ(entry.tag, i);
    }
    EXPECT_TRUE(same_bytes(std::span(entries).last(64), Bytes(64, 0xee)));
  }
}

TEST_P(Completions, ATinyQueueNeverOverruns) {
  const Pair pair(GetParam(), {.queue_size = 4});
  constexpr size_t count = 5000;
  for (size_t i = 0; i < count; ++i) {
    post_receive(pair.b, {.context = context(i)});
    post_send(pair.a, {.peer = pair.to_b, .context = context(i)});
  }
  std::vector<bool> sent(count);
  for (size_t i = 0; i < count; ++i) {
    ASSERT_EQ(pair.b.rx.next().op_context, context(i));
    sent.at(reinterpret_cast<uintptr_t>(pair.a.tx.next().op_context) - 1) = true;
  }
  EXPECT_EQ(sent, std::vector<bool>(count, true));
}

TEST_P(Completions, SelectiveCompletionReportsWhatAsksAndAllErrors) {
  const Pair pair(GetParam(), {.bind_flags = FI_SELECTIVE_COMPLETION});
  for (const size_t size : protocol_sizes) {
    Bytes sent = pattern(size);
    std::vector<Bytes> received(2, Bytes(size));
    for (const size_t i : {0, 1}) {
      const uint64_t flags = i == 1 ? FI_COMPLETION : 0;
      post_receive(pair.b, {.buffer = received[i], .context = context(i), .flags = flags});
      post_send(pair.a, {.buffer = sent, .peer = pair.to_b, .context = context(i), .flags = flags});
    }
    EXPECT_EQ(pair.b.rx.next().op_context, context(1));
    EXPECT_EQ(pair.a.tx.next().op_context, context(1));
    WEFT_AWAIT(peek_all(received[0]) == sent);
    EXPECT_TRUE(pair.a.tx.stays_empty());
    EXPECT_FALSE(pair.b.rx.poll());
  }
  post_receive(pair.b, {.context = context(2)});
  WEFT_POST(fi_inject(pair.a, "long", 4, pair.to_b));
  EXPECT_EQ(pair.b.rx.next_error().op_context, context(2));
}

TEST_P(Completions, DefaultFlagsApplyOnlyToCallsWithoutFlags) {
  const Pair pair(GetParam(),
                  {.adjust = [](fi_info& hints) { hints.tx_attr->op_flags = hints.rx_attr->op_flags = FI_COMPLETION; },
                   .bind_flags = FI_SELECTIVE_COMPLETION});
  post_receive(pair.b, {.context = context(0)});
  post_send(pair.a, {.peer = pair.to_b, .context = context(0)});
  WEFT_POST(fi_recv(pair.b, nullptr, 0, nullptr, FI_ADDR_UNSPEC, context(1)));
  WEFT_POST(fi_send(pair.a, nullptr, 0, nullptr, pair.to_b, context(1)));
  WEFT_POST(fi_inject(pair.a, nullptr, 0, pair.to_b));
  EXPECT_EQ(pair.b.rx.next().op_context, context(1));
  EXPECT_EQ(pair.a.tx.next().op_context, context(1));
  EXPECT_TRUE(pair.a.tx.stays_empty());
}

TEST_P(Completions, AtEveryLevelTheBufferIsFreeOnCompletion) {
  const Pair pair(GetParam());
  for (const uint64_t level : {FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE}) {
    for (const size_t size : protocol_sizes) {
      SCOPED_TRACE(testing::Message() << size << " bytes, level " << std::hex << level);
      Bytes sent = pattern(size);
      Bytes received(size);
      post_receive(pair.b, {.buffer = received});
      post_send(pair.a, {.buffer = sent, .peer = pair.to_b, .flags = level});
      pair.a.tx.next();
      if (level == FI_DELIVERY_COMPLETE) {
        EXPECT_TRUE(same_bytes(received, sent));
      }
      std::fill(sent.begin(), sent.end(), 0);
      pair.b.rx.next();
      EXPECT_TRUE(same_bytes(received, pattern(size)));
    }
  }
}

TEST_P(Completions, MatchCompletionWaitsForTheReceive) {
  const Pair pair(GetParam());
  for (const size_t size : protocol_sizes) {
    Bytes sent = pattern(size);
    Bytes received(size);
    post_send(pair.a, {.buffer = sent, .peer = pair.to_b, .tag = 1, .flags = FI_MATCH_COMPLETE});
    await_arrival(pair.b, 1);
    EXPECT_TRUE(pair.a.tx.stays_empty());
    post_receive(pair.b, {.buffer = received, .tag = 1});
    pair.a.tx.next();
    EXPECT_EQ(pair.b.rx.next().len, size);
  }
}

TEST_P(Completions, DeliveryOfASmallMessageNeedsNoReceive) {
  const Pair pair(GetParam());
  uint64_t word = 1;
  post_send(pair.a, {.buffer = bytes_of(word), .peer = pair.to_b, .tag = 1, .flags = FI_DELIVERY_COMPLETE});
  pair.a.tx.next();
  post_receive(pair.b, {.tag = 1, .flags = FI_PEEK});
  EXPECT_EQ(pair.b.rx.next().len, sizeof word);
}

TEST(CompletionQueue, AnErrorIsAnnouncedUntilItIsRead) {
  const Endpoint endpoint;
  fi_cq_tagged_entry entry{};
  fi_cq_err_entry error{};
  EXPECT_EQ(fi_cq_read(endpoint.rx, &entry, 1), -FI_EAGAIN);
  EXPECT_EQ(fi_cq_readerr(endpoint.rx, &error, 0), -FI_EAGAIN);
  post_receive(endpoint, {.context = context(1)});
  WEFT_CHECK(fi_cancel(endpoint.id(), context(1)));
  EXPECT_EQ(fi_cq_read(endpoint.rx, &entry, 1), -FI_EAVAIL);
  EXPECT_EQ(fi_cq_read(endpoint.rx, &entry, 1), -FI_EAVAIL);
  EXPECT_EQ(fi_cq_readerr(endpoint.rx, &error, 0), 1);
  EXPECT_EQ(error.err, FI_ECANCELED);
  EXPECT_EQ(fi_cq_read(endpoint.rx, &entry, 1), -FI_EAGAIN);
}

TEST(CompletionQueue, ErrorDetailsFitWhateverRoomTheCallerGives) {
  const Pair pair(Path::self);
  uint64_t word = 0;
  const auto read_failure = [&](fi_cq_err_entry& error) {
    post_write(pair.a, {.buffer = bytes_of(word), .peer = pair.to_b, .key = 404});
    WEFT_AWAIT(fi_cq_readerr(pair.a.tx, &error, 0) == 1);
  };

  // The entry ends where API 1.17 ends it, although later versions of libfabric add a field.
  struct {
    fi_cq_err_entry error{};
    uint64_t guard = 1234;
  } borrowed;
  read_failure(borrowed.error);
  EXPECT_EQ(borrowed.guard, 1234U);
  const fi_cq_err_entry& error = borrowed.error;
  EXPECT_TRUE(mentions(fi_cq_strerror(pair.a.tx, error.prov_errno, error.err_data, nullptr, 0), "key"));
  std::string text(16, '#');
  fi_cq_strerror(pair.a.tx, error.prov_errno, error.err_data, text.data(), 8);
  EXPECT_EQ(std::strlen(text.c_str()), 7U);
  EXPECT_EQ(text.substr(8), "########");

  std::string data(16, '#');
  fi_cq_err_entry own{.err_data = data.data(), .err_data_size = 8};
  read_failure(own);
  EXPECT_EQ(own.err_data, data.data());
  EXPECT_LE(own.err_data_size, 8U);
  EXPECT_EQ(data.substr(8), "########");
}

TEST(CompletionQueue, OneQueueServesSeveralEndpointsAndBothDirections) {
  const Domain domain;
  const auto av = domain.open_av();
  const Queue queue(domain);
  std::array<Owned<fid_ep>, 3> endpoints;
  for (auto& endpoint : endpoints) {
    WEFT_CHECK(fi_endpoint(domain, domain.info.get(), Out(endpoint), nullptr));
    WEFT_CHECK(fi_ep_bind(endpoint.get(), &av->fid, 0));
    WEFT_CHECK(fi_ep_bind(endpoint.get(), queue.id(), FI_TRANSMIT | FI_RECV));
    WEFT_CHECK(fi_enable(endpoint.get()));
    insert(av.get(), name_of(&endpoint->fid));
  }
  for (size_t i = 0; i < endpoints.size(); ++i) {
    post_receive(endpoints[i].get(), {.context = context(i)});
    post_send(endpoints[i].get(), {.peer = (i + 1) % endpoints.size()});
  }
  for (size_t i = 0; i < 2 * endpoints.size(); ++i) {
    const Completion entry = queue.next();
    EXPECT_TRUE((entry.flags & FI_SEND) != 0 || entry.op_context == context((entry.source + 1) % endpoints.size()));
  }
}

TEST(CompletionQueue, BadAttributesAreRefused) {
  const Domain domain;
  Owned<fid_cq> queue;
  fi_cq_attr format{.format = static_cast<fi_cq_format>(7)};
  EXPECT_LT(fi_cq_open(domain, &format, Out(queue), nullptr), 0);
  fi_cq_attr missing_set{.wait_obj = FI_WAIT_SET};
  EXPECT_EQ(fi_cq_open(domain, &missing_set, Out(queue), nullptr), -FI_EINVAL);
  fi_cq_attr unspecified{};
  EXPECT_EQ(fi_cq_open(domain, &unspecified, Out(queue), nullptr), 0);
}

// Without FI_SOURCE, fi_cq_read hands short messages over directly, and the others come through the queue.
TEST_P(Completions, ShortAndLongMessagesKeepTheirOrderInReadsOfAnySize) {
  const Pair pair(GetParam(), {.caps = FI_MSG | FI_TAGGED});
  deliver(pair.a, pair.to_b, pair.b);
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<Bytes> sent(1 + random() % 20);
    std::vector<Bytes> received(sent.size(), Bytes(64));
    const auto is_tagged = [&](size_t index) { return sent[index].size() % 3 != 0; };
    for (size_t index = 0; index < sent.size(); ++index) {
      const Bytes& bytes = sent[index] = pattern(random() % 40, index);
      post_receive(pair.b, {.buffer = received[index],
                            .tag = is_tagged(index) ? std::optional(index) : std::nullopt,
                            .context = context(index)});
      WEFT_CHECK(is_tagged(index) ? fi_tinjectdata(pair.a, bytes.data(), bytes.size(), 7, pair.to_b, index)
                                  : fi_inject(pair.a, bytes.data(), bytes.size(), pair.to_b));
    }
    const Deadline deadline("the entries");
    for (size_t index = 0; index < sent.size(); deadline.check()) {
      std::array<fi_cq_tagged_entry, 5> entries{};
      const size_t count = random() % entries.size();
      const ssize_t result = fi_cq_read(pair.b.rx, entries.data(), count);
      ASSERT_TRUE(result >= 0 || result == -FI_EAGAIN);
      ASSERT_EQ(entries[count].flags, 0U);
      for (const fi_cq_tagged_entry& entry : std::span(entries).first(std::max<ssize_t>(result, 0))) {
        ASSERT_EQ(entry.op_context, context(index));
        EXPECT_EQ(entry.flags, FI_RECV | (is_tagged(index) ? FI_TAGGED | FI_REMOTE_CQ_DATA : FI_MSG));
        EXPECT_EQ(entry.tag, is_tagged(index) ? index : 0);
        EXPECT_EQ(entry.data, is_tagged(index) ? 7U : 0U);
        ASSERT_TRUE(same_bytes(std::span(received[index]).first(entry.len), sent[index]));
        ++index;
      }
    }
  }
}

TEST(MpichWorkaround, SparesOnlyMpichsSendsTheWaitForDelivery) {
  constexpr uint64_t mpichs_format = 0x00c000007fffffff;
  for (const auto& [setting, format] :
       {std::pair("yes", mpichs_format), std::pair("no", mpichs_format), std::pair("yes", uint64_t{0})}) {
    const Setting workaround("FI_WEFT_MPICH_WORKAROUND", setting);
    const Pair pair(Path::shm, {.adjust = [format = format](fi_info& hints) {
                      hints.ep_attr->mem_tag_format = format;
                      hints.tx_attr->op_flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
                    }});
    Bytes bytes(100);
    const auto region = pair.b.domain->expose(bytes, key);
    deliver(pair.a, pair.to_b, pair.b);
    progress_for();
    WEFT_CHECK(fi_tsend(pair.a, bytes.data(), bytes.size(), nullptr, pair.to_b, 0, nullptr));
    WEFT_CHECK(fi_write(pair.a, bytes.data(), bytes.size(), nullptr, pair.to_b, 0, key, nullptr));
    EXPECT_EQ(pair.a.tx.poll().has_value(), setting == std::string("yes") && format == mpichs_format);
    EXPECT_FALSE(pair.a.tx.poll()) << "the target has not polled";
  }
}

}  // namespace
}  // namespace weft::test
