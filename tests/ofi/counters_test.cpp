// fi_cntr(3).
#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

TEST(Counter, AddsSetsAndWaits) {
  const Domain domain;
  const auto owner = domain.open_counter();
  fid_cntr* counter = owner.get();
  WEFT_CHECK(fi_cntr_add(counter, 5));
  WEFT_CHECK(fi_cntr_add(counter, uint64_t{1} << 40));
  EXPECT_EQ(fi_cntr_read(counter), (uint64_t{1} << 40) + 5);
  WEFT_CHECK(fi_cntr_set(counter, 3));
  EXPECT_EQ(fi_cntr_wait(counter, 3, -1), 0);
  EXPECT_EQ(fi_cntr_wait(counter, 4, 0), -FI_ETIMEDOUT);
  WEFT_CHECK(fi_cntr_adderr(counter, 2));
  WEFT_CHECK(fi_cntr_adderr(counter, 2));
  EXPECT_EQ(fi_cntr_readerr(counter), 4U);
  WEFT_CHECK(fi_cntr_seterr(counter, 1));
  EXPECT_EQ(fi_cntr_readerr(counter), 1U);
  EXPECT_EQ(fi_cntr_read(counter), 3U);
}

TEST(Counter, BadAttributesAreRefused) {
  const Domain domain;
  Owned<fid_cntr> counter;
  fi_cntr_attr missing_set{.wait_obj = FI_WAIT_SET};
  EXPECT_EQ(fi_cntr_open(domain, &missing_set, Out(counter), nullptr), -FI_EINVAL);
}

TEST(Counter, AnErrorAfterTheErrorsWereResetEndsAWait) {
  const Domain domain;
  const auto counter = domain.open_counter();
  WEFT_CHECK(fi_cntr_adderr(counter.get(), 1));
  EXPECT_EQ(fi_cntr_readerr(counter.get()), 1U);
  WEFT_CHECK(fi_cntr_seterr(counter.get(), 0));
  WEFT_CHECK(fi_cntr_adderr(counter.get(), 1));
  EXPECT_EQ(fi_cntr_wait(counter.get(), 1, 0), -FI_EAVAIL);
}

TEST(Counter, ReadingOneCountLeavesTheOtherAsNews) {
  const Domain domain;
  const auto counter = domain.open_counter(FI_WAIT_FD);
  fid* id = &counter->fid;
  WEFT_CHECK(fi_cntr_add(counter.get(), 1));
  fi_cntr_readerr(counter.get());
  EXPECT_EQ(fi_trywait(domain.fabric.get(), &id, 1), -FI_EAGAIN);
  WEFT_CHECK(fi_cntr_adderr(counter.get(), 1));
  fi_cntr_read(counter.get());
  EXPECT_EQ(fi_trywait(domain.fabric.get(), &id, 1), -FI_EAGAIN);
  EXPECT_EQ(fi_trywait(domain.fabric.get(), &id, 1), 0);
}

TEST(Counter, OfBytesAddsEachSizeButOneForAnError) {
  const auto count_bytes = [](Endpoint& endpoint) {
    fi_cntr_attr attributes{};
    const int events_bytes = 1;  // FI_CNTR_EVENTS_BYTES, which libfabric 1.17 does not name.
    memcpy(&attributes.events, &events_bytes, sizeof events_bytes);
    WEFT_CHECK(fi_cntr_open(*endpoint.domain, &attributes, Out(endpoint.counters.emplace_back()), nullptr));
    WEFT_CHECK(fi_ep_bind(endpoint, &endpoint.counters[0]->fid, FI_SEND | FI_RECV | FI_WRITE | FI_REMOTE_WRITE));
  };
  const Pair pair(Path::shm, {.caps = usual_caps | FI_RMA_EVENT, .before_enable = count_bytes});
  Bytes local(MiB);
  Bytes memory(2 * MiB);
  const auto region = pair.b.domain->expose(memory, key);
  size_t total = 0;
  for (const size_t size : {size_t{8}, size_t{8}, size_t{3000}, MiB}) {
    post_receive(pair.b, {.buffer = memory});
    post_send(pair.a, {.buffer = std::span(local).first(size), .peer = pair.to_b});
    post_write(pair.a, {.buffer = std::span(local).first(size), .peer = pair.to_b, .address = MiB, .key = key});
    total += 2 * size;
    WEFT_AWAIT(fi_cntr_read(pair.a.counters[0].get()) == total && fi_cntr_read(pair.b.counters[0].get()) == total);
  }
  post_write(pair.a, {.buffer = local, .peer = pair.to_b, .key = key + 1});
  WEFT_AWAIT(fi_cntr_readerr(pair.a.counters[0].get()) == 1);
  EXPECT_EQ(fi_cntr_read(pair.a.counters[0].get()), total);
}

class Counters : public WithPair {
 protected:
  using Counts = std::array<uint64_t, 6>;

  Counters()
      : WithPair(
            {.caps = usual_caps | FI_RMA_EVENT,
             .bind_flags = FI_SELECTIVE_COMPLETION,
             .before_enable = [](Endpoint& endpoint) {
               for (const uint64_t event : {FI_SEND, FI_WRITE, FI_READ, FI_RECV, FI_REMOTE_WRITE, FI_REMOTE_READ}) {
                 endpoint.count(event);
               }
             }}) {}

  /// The origin's sends, writes and reads, then the same three as the target counted them.
  Counts counts() const {
    Counts all{};
    for (size_t i = 0; i < all.size(); ++i) {
      all.at(i) = fi_cntr_read((i < 3 ? a : b).counters[i].get());
    }
    return all;
  }

  void expect_counts(const Counts& expected) const {
    EXPECT_NO_THROW(WEFT_AWAIT(counts() == expected));
    progress_for(2ms);
    EXPECT_EQ(counts(), expected);
  }

  Bytes local = pattern(MiB);
  Bytes memory = Bytes(MiB);
  Owned<fid_mr> region = b.domain->expose(memory, key);
};
WEFT_ON_PATHS(Counters, all_paths);

TEST_P(Counters, EachOperationCountsOnceOnItsOwnCounterAtBothEnds) {
  WEFT_POST(fi_inject(a, "word", 4, to_b));
  post_send(a, {.buffer = local, .peer = to_b, .tag = 1});
  Bytes small(4);
  post_receive(b, {.buffer = small});
  post_receive(b, {.buffer = memory, .tag = 1});
  expect_counts({2, 0, 0, 2, 0, 0});

  uint64_t word = 1;
  WEFT_POST(fi_inject_write(a, "word", 4, to_b, 0, key));
  post_write(a, {.buffer = local, .peer = to_b, .key = key});
  WEFT_POST(fi_inject_atomic(a, &word, 1, to_b, 0, key, FI_UINT64, FI_SUM));
  expect_counts({2, 3, 0, 2, 3, 0});

  post_read(a, {.buffer = local, .peer = to_b, .key = key});
  WEFT_POST(fi_fetch_atomic(a, nullptr, 1, nullptr, &word, nullptr, to_b, 0, key, FI_UINT64, FI_ATOMIC_READ, nullptr));
  expect_counts({2, 3, 2, 2, 3, 2});
  EXPECT_FALSE(a.tx.poll());
}

TEST_P(Counters, ACountedWriteIsVisibleAtTheTargetWhateverItsFlags) {
  for (uint64_t count = 0; const size_t size : {size_t{8}, size_t{3000}, MiB}) {
    Bytes sent = pattern(size, size);
    post_write(a, {.buffer = sent, .peer = to_b, .key = key, .flags = FI_INJECT_COMPLETE});
    ++count;
    WEFT_AWAIT(fi_cntr_read(a.counters[1].get()) == count);
    EXPECT_TRUE(same_bytes(std::span(memory).first(size), sent));
  }
}

TEST_P(Counters, FailedReceivesCountAsErrors) {
  post_receive(b, {.context = context(1)});
  WEFT_POST(fi_inject(a, "long", 4, to_b));
  EXPECT_EQ(b.rx.next_error().error, FI_ETRUNC);
  WEFT_AWAIT(fi_cntr_readerr(b.counters[3].get()) == 1);
  expect_counts({1, 0, 0, 0, 0, 0});
}

TEST_P(Counters, ACounterOnARegionCountsTheWritesAndAtomicsToItAlone) {
  const auto counter = b.domain->open_counter();
  uint64_t word = 0;
  Owned<fid_mr> counted = b.domain->expose(&word, sizeof word, key + 1, remote_access, FI_RMA_EVENT);
  WEFT_CHECK(fi_mr_bind(counted.get(), &counter->fid, FI_REMOTE_WRITE));
  WEFT_CHECK(fi_mr_enable(counted.get()));
  uint64_t operand = 20;
  post_write(a, {.buffer = bytes_of(operand), .peer = to_b, .key = key});
  post_write(a, {.buffer = bytes_of(operand), .peer = to_b, .key = key + 1});
  post_sum(a, {.buffer = bytes_of(operand), .peer = to_b, .key = key + 1});
  WEFT_AWAIT(fi_cntr_read(counter.get()) == 2);
  EXPECT_EQ(word, 40U);
  post_read(a, {.buffer = std::span(local).first(8), .peer = to_b, .key = key + 1, .flags = FI_COMPLETION});
  a.tx.next();
  EXPECT_EQ(fi_cntr_read(counter.get()), 2U);
}

}  // namespace
}  // namespace weft::test
