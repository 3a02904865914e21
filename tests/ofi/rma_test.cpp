// fi_rma(3), and the order of one-sided operations.
#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <deque>
#include <random>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

class Rma : public WithPair {
 protected:
  Rma() : WithPair({.caps = usual_caps | FI_FENCE}) {}

  std::span<uint8_t> remote(size_t offset, size_t size) { return std::span(memory).subspan(offset, size); }

  Bytes memory = Bytes(3 * MiB + 64);
  Owned<fid_mr> region = b.domain->expose(memory, key);
};
WEFT_ON_PATHS(Rma, all_paths);

TEST_P(Rma, WritesAndReadsOfEverySizeTouchOnlyTheirBytes) {
  for (size_t turn = 0; const size_t size : telling_sizes) {
    SCOPED_TRACE(size);
    const size_t offset = ++turn % 9;
    Bytes source = pattern(size + 3, size);
    const auto sent = std::span(source).subspan(3);
    Bytes expected(memory.begin(), memory.begin() + static_cast<ptrdiff_t>(offset + size + 16));
    std::copy(sent.begin(), sent.end(), &expected[offset]);
    post_write(a, {.buffer = sent, .peer = to_b, .address = offset, .key = key, .context = context(1)});
    const Completion written = a.tx.next();
    EXPECT_EQ(written.op_context, context(1));
    EXPECT_EQ(written.flags, FI_RMA | FI_WRITE);
    ASSERT_TRUE(same_bytes(remote(0, expected.size()), expected));

    Bytes fetched(size + 2);
    WEFT_POST(fi_read(a, &fetched[1], size, nullptr, to_b, offset, key, context(2)));
    const Completion read = a.tx.next();
    EXPECT_EQ(read.op_context, context(2));
    EXPECT_EQ(read.flags, FI_RMA | FI_READ);
    ASSERT_TRUE(same_bytes(std::span(fetched).subspan(1, size), sent));
    ASSERT_EQ(fetched.front() | fetched.back(), 0);
  }
  EXPECT_TRUE(b.rx.stays_empty()) << "the target is told only of writes with data";
}

TEST_P(Rma, EachCallMovesItsBytes) {
  Bytes sent = pattern(300);
  const auto pieces = cut(std::span(sent).subspan(100, 100), {1, 50});
  WEFT_POST(fi_write(a, sent.data(), 100, nullptr, to_b, 0, key, nullptr));
  WEFT_POST(fi_writev(a, pieces.data(), nullptr, pieces.size(), to_b, 100, key, nullptr));
  Bytes injected(sent.begin() + 200, sent.end());
  WEFT_POST(fi_inject_write(a, injected.data(), injected.size(), to_b, 200, key));
  std::fill(injected.begin(), injected.end(), 0);
  Bytes fetched(300);
  const auto parts = cut(fetched, {7, 7, 299});
  WEFT_POST(fi_readv(a, parts.data(), nullptr, parts.size(), to_b, 0, key, nullptr));
  a.tx.drain(3);
  EXPECT_TRUE(same_bytes(fetched, sent));
  EXPECT_TRUE(a.tx.stays_empty()) << "an inject has no completion";
}

TEST_P(Rma, PiecesOnBothSidesMaySpanRegions) {
  for (const size_t size : {size_t{40}, size_t{4000}, MiB}) {
    SCOPED_TRACE(size);
    const size_t quarter = size / 4;
    Bytes other(size);
    const auto other_region = b.domain->expose(other, key + 1);
    const std::array<fi_rma_iov, 4> targets{
        {{size, quarter, key}, {1, quarter + 1, key + 1}, {0, 0, key}, {3, 2 * quarter - 1, key}}};
    Bytes sent = pattern(size, size);
    const auto from = cut(sent, {1, size / 3, size - 5});
    const fi_msg_rma write{from.data(), nullptr, from.size(), to_b, targets.data(), targets.size()};
    WEFT_POST(fi_writemsg(a, &write, FI_DELIVERY_COMPLETE));
    a.tx.next();
    EXPECT_TRUE(same_bytes(remote(size, quarter), std::span(sent).first(quarter)));
    EXPECT_TRUE(same_bytes(std::span(other).subspan(1, quarter + 1), std::span(sent).subspan(quarter, quarter + 1)));
    EXPECT_TRUE(same_bytes(remote(3, 2 * quarter - 1), std::span(sent).last(2 * quarter - 1)));

    Bytes fetched(size);
    const auto to = cut(fetched, {size / 2 + 3});
    const fi_msg_rma read{to.data(), nullptr, to.size(), to_b, targets.data(), targets.size()};
    WEFT_POST(fi_readmsg(a, &read, 0));
    a.tx.next();
    EXPECT_TRUE(same_bytes(fetched, sent));
  }
}

TEST_P(Rma, AWriteWithDataTellsTheTargetOnceItsBytesAreThere) {
  post_receive(b, {.context = context(9)});
  for (const size_t size : {size_t{0}, size_t{8}, size_t{1000}, 2 * MiB}) {
    const Bytes sent = pattern(size, size);
    if (size == 1000) {
      WEFT_POST(fi_inject_writedata(a, sent.data(), size, ~size, to_b, 0, key));
    } else {
      WEFT_POST(fi_writedata(a, sent.data(), size, nullptr, ~size, to_b, 0, key, nullptr));
    }
    const Completion arrival = b.rx.next();
    EXPECT_TRUE(same_bytes(remote(0, size), sent));
    EXPECT_EQ(arrival.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    EXPECT_EQ(arrival.data, ~size);
    EXPECT_EQ(arrival.op_context, nullptr) << "it consumes no posted receive";
    a.tx.drain(size == 1000 ? 0 : 1);
  }
}

TEST_P(Rma, ASendDoesNotOvertakeAWrite) {
  for (const size_t size : protocol_sizes) {
    Bytes sent = pattern(size, size);
    post_receive(b, {});
    post_write(a, {.buffer = sent, .peer = to_b, .key = key, .flags = FI_MORE});
    post_send(a, {.peer = to_b});
    b.rx.next();
    EXPECT_TRUE(same_bytes(remote(0, size), sent));
    a.tx.drain(2);
  }
}

TEST_P(Rma, AFencedOperationWaitsForAnEarlierRead) {
  const Bytes before = pattern(memory.size());
  std::copy(before.begin(), before.end(), memory.begin());
  Bytes fetched(memory.size());
  post_read(a, {.buffer = fetched, .peer = to_b, .key = key});
  post_send(a, {.peer = to_b, .flags = FI_FENCE});
  post_receive(b, {});
  b.rx.next();
  std::fill(memory.begin(), memory.end(), 0);
  a.tx.drain(2);
  EXPECT_TRUE(same_bytes(fetched, before));
}

TEST_P(Rma, AFencedOperationWaitsForASendThatWaitsForItsReceive) {
  uint64_t flag = 1;
  post_send(a, {.peer = to_b, .flags = FI_MATCH_COMPLETE});
  post_write(a, {.buffer = bytes_of(flag), .peer = to_b, .key = key, .flags = FI_FENCE});
  EXPECT_TRUE(a.tx.stays_empty());
  post_receive(b, {});
  a.tx.drain(2);
  EXPECT_TRUE(same_bytes(remote(0, sizeof flag), bytes_of(flag)));
}

TEST_P(Rma, EachOfAThousandUnreadErrorsNamesItsCause) {
  constexpr size_t count = 1000;
  Bytes buffer(8);
  for (size_t i = 0; i < count; ++i) {
    post_read(a, {.buffer = buffer, .peer = to_b, .address = memory.size() + i, .key = key + i % 2});
  }
  progress_for(50ms);
  for (size_t i = 0; i < count; ++i) {
    ASSERT_TRUE(mentions(a.tx.next_error().cause, i % 2 == 0 ? "bounds" : "no region has that key")) << i;
  }
}

TEST_P(Rma, BadLocalArgumentsAreRefusedAtTheCall) {
  const fi_tx_attr& limits = *a.domain->info->tx_attr;
  Bytes buffer(limits.inject_size + 1);
  EXPECT_EQ(fi_inject_write(a, buffer.data(), buffer.size(), to_b, 0, key), -FI_EMSGSIZE);
  EXPECT_EQ(fi_read(a, nullptr, 8, nullptr, to_b, 0, key, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_write(a, nullptr, 8, nullptr, to_b, 0, key, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_read(a, buffer.data(), 8, nullptr, to_b + 100, 0, key, nullptr), -FI_EINVAL);
  const std::vector<iovec> pieces(limits.iov_limit + 1, {buffer.data(), 1});
  EXPECT_EQ(fi_readv(a, pieces.data(), nullptr, pieces.size(), to_b, 0, key, nullptr), -FI_EINVAL);
  const std::vector<fi_rma_iov> targets(limits.rma_iov_limit + 1, {0, 1, key});
  const iovec whole{buffer.data(), targets.size()};
  const fi_msg_rma too_many{&whole, nullptr, 1, to_b, targets.data(), targets.size()};
  EXPECT_EQ(fi_writemsg(a, &too_many, 0), -FI_EINVAL);
  const fi_msg_rma too_little_room{&whole, nullptr, 1, to_b, targets.data(), 1};
  EXPECT_EQ(fi_writemsg(a, &too_little_room, 0), -FI_EINVAL);
  EXPECT_TRUE(a.tx.stays_empty());
}

using RmaLoad = OnPath;
WEFT_ON_PATHS(RmaLoad, all_paths);

TEST_P(RmaLoad, TheAdvertisedQueueSizeIsAcceptedWithoutProgress) {
  for (const size_t asked : {0, 8192}) {
    const Pair pair(GetParam(), {.adjust = [&](fi_info& hints) { hints.tx_attr->size = asked; }});
    const size_t size = pair.a.domain->info->tx_attr->size;
    ASSERT_GE(size, asked);
    const Bytes memory = pattern(size);
    const auto region = pair.b.domain->expose(memory, key);
    Bytes fetched(size);
    for (size_t i = 0; i < size; ++i) {
      ASSERT_EQ(fi_read(pair.a, &fetched[i], 1, nullptr, pair.to_b, i, key, nullptr), 0) << "read " << i;
    }
    pair.a.tx.drain(size);
    EXPECT_TRUE(same_bytes(fetched, memory));
  }
}

/// Posts random operations without waiting, and keeps what a target that ran them one by one would hold.
class RandomOperations {
 public:
  /// Unless the endpoint is `ordered`, whatever might conflict with an earlier operation is fenced.
  RandomOperations(const Pair& pair, bool ordered, uint64_t seed) : pair_(pair), ordered_(ordered), random_(seed) {}

  void run(size_t count) {
    for (size_t i = 0; i < count; ++i) {
      post_one();
      if (below(50) == 0) {
        settle();
      } else if (below(4) == 0) {
        progress();
      }
    }
    settle();
  }

 private:
  struct Posted {
    Bytes operand;
    Bytes result;
    Bytes expected;
  };
  enum Kind { write, read, sum, fetch_xor };

  size_t below(size_t limit) { return random_() % limit; }

  void post_one() {
    const auto kind = static_cast<Kind>(below(4));
    const bool atomic = kind >= sum;
    const size_t size = atomic ? 8 * (1 + below(4)) : 1 + below(below(8) == 0 ? 200 * KiB : 100);
    // Half of all operations crowd into the first bytes, so that they overlap.
    const size_t offset = below(below(2) == 0 ? 64 : model_.size() - size) / (atomic ? 8 : 1) * (atomic ? 8 : 1);
    const bool fenced = ordered_ ? below(10) == 0 : kind != read || last_ != read;
    last_ = kind;
    const uint64_t flags = FI_DELIVERY_COMPLETE | (fenced ? FI_FENCE : 0);
    const auto target = std::span(model_).subspan(offset, size);
    Posted& posted = posted_.emplace_back(Posted{pattern(size, random_())});
    if (kind == read || kind == fetch_xor) {
      posted.result.resize(size);
      posted.expected.assign(target.begin(), target.end());
    }
    const Access access{kind == read ? posted.result : posted.operand, pair_.to_b, offset, key, 0, nullptr, flags};
    switch (kind) {
      case write:
        post_write(pair_.a, access);
        std::copy(posted.operand.begin(), posted.operand.end(), target.begin());
        break;
      case read:
        post_read(pair_.a, access);
        break;
      case sum:
        post_sum(pair_.a, access);
        for (size_t at = 0; at < size; at += 8) {
          *reinterpret_cast<uint64_t*>(&target[at]) += *reinterpret_cast<uint64_t*>(&posted.operand[at]);
        }
        break;
      case fetch_xor:
        const fi_ioc operand{posted.operand.data(), size / 4};
        fi_ioc result{posted.result.data(), size / 4};
        const fi_rma_ioc remote{offset, size / 4, key};
        const fi_msg_atomic request{&operand, nullptr, 1, pair_.to_b, &remote, 1, FI_UINT32, FI_BXOR};
        WEFT_POST(fi_fetch_atomicmsg(pair_.a, &request, &result, nullptr, 1, flags));
        std::transform(target.begin(), target.end(), posted.operand.begin(), target.begin(), std::bit_xor());
        break;
    }
  }

  void settle() {
    pair_.a.tx.drain(posted_.size());
    for (const Posted& posted : posted_) {
      ASSERT_TRUE(same_bytes(posted.result, posted.expected));
    }
    posted_.clear();
    ASSERT_TRUE(same_bytes(memory_, model_));
  }

  const Pair& pair_;
  bool ordered_;
  std::mt19937_64 random_;
  Bytes memory_ = pattern(256 * KiB);
  Bytes model_ = memory_;
  Owned<fid_mr> region_ = pair_.b.domain->expose(memory_, key);
  std::deque<Posted> posted_;
  Kind last_ = read;
};

TEST_P(RmaLoad, RandomOperationsAgreeWithAPlainModel) {
  constexpr std::array<uint64_t, 3> orders{0, FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW,
                                           FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW |
                                               FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW};
  for (uint64_t seed = 0; seed < 6 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    const uint64_t order = orders.at(seed % orders.size());
    const Pair pair(GetParam(), {.caps = usual_caps | FI_FENCE, .adjust = [&](fi_info& hints) {
                                   hints.tx_attr->msg_order = hints.rx_attr->msg_order = order | FI_ORDER_SAS;
                                 }});
    RandomOperations(pair, order != 0, seed).run(scaled(2000));
  }
}

using RmaBetweenProcesses = BetweenProcesses;
WEFT_ON_PATHS(RmaBetweenProcesses, shm_and_tcp);

TEST_P(RmaBetweenProcesses, AMessageWaitsBehindAReadOnlyIfThatOrderWasAskedFor) {
  for (const uint64_t order : {uint64_t{0}, uint64_t{FI_ORDER_WAR}, uint64_t{FI_ORDER_SAR}}) {
    Child target(node(), [&](Channel& parent) {
      const Endpoint endpoint;
      const Bytes memory(MiB);
      const auto region = endpoint.domain->expose(memory, key);
      parent.introduce(endpoint);
      parent.wait();
    });
    const Endpoint origin({.adjust = [&](fi_info& hints) { hints.tx_attr->msg_order = order; }});
    const fi_addr_t peer = target.introduce(origin);
    post_send(origin, {.peer = peer, .tag = 1});
    origin.tx.next();
    Bytes read(MiB);
    post_read(origin, {.buffer = read, .peer = peer, .key = key});
    post_send(origin, {.peer = peer, .tag = 1});
    EXPECT_EQ((origin.tx.next().flags & FI_READ) != 0, order == FI_ORDER_SAR);
    origin.tx.next();
    target.signal();
  }
}

TEST_P(RmaBetweenProcesses, ClosingDeliversNoFlagWithoutTheDataBeforeIt) {
  for (const auto& [is_connected, may_copy] : {std::pair(false, true), std::pair(true, true), std::pair(true, false)}) {
    Bytes data = pattern(MiB);
    Child target(node(), [&, may_copy = may_copy](Channel& parent) {
      if (!may_copy) {
        refuse_system_calls({SYS_process_vm_readv}, EPERM);
      }
      const Endpoint endpoint;
      Bytes memory(data.size() + 1);
      const auto region = endpoint.domain->expose(memory, key);
      parent.introduce(endpoint);
      WEFT_AWAIT(peek(memory.back()) == 1);
      EXPECT_TRUE(same_bytes(peek_all(std::span(memory).first(data.size())), data));
      parent.wait();
    });
    {
      const Endpoint origin;
      const fi_addr_t peer = target.introduce(origin);
      if (is_connected) {
        post_write(origin, {.buffer = std::span(data).first(1), .peer = peer, .key = key});
        origin.tx.next();
      }
      post_write(origin, {.buffer = data, .peer = peer, .key = key});
      WEFT_POST(fi_inject_write(origin, "\1", 1, peer, data.size(), key));
    }
    target.signal();
  }
}

TEST_P(RmaBetweenProcesses, ClosingARegionWaitsForNoStoppedReaderAndShowsItNothingLater) {
  constexpr size_t size = 24 * MiB;
  const Bytes data = pattern(size);
  Child reader(node(), [&](Channel& parent) {
    const Endpoint endpoint;
    const fi_addr_t peer = parent.introduce(endpoint);
    Bytes fetched = data;
    post_read(endpoint, {.buffer = std::span(fetched).first(8), .peer = peer, .key = key});
    endpoint.tx.next();
    parent.barrier();
    parent.wait();
    post_read(endpoint, {.buffer = fetched, .peer = peer, .key = key});
    parent.signal();
    raise(SIGSTOP);
    const int error = endpoint.tx.any().error;
    EXPECT_TRUE(error == 0 || error == FI_EKEYREJECTED) << error;
    EXPECT_TRUE(same_bytes(fetched, data));
    parent.signal();
  });
  const Endpoint target;
  Bytes memory = data;
  auto region = target.domain->expose(memory, key);
  reader.introduce(target);
  reader.barrier();
  reader.signal();
  reader.wait_idle();
  WEFT_AWAIT(thread_state(reader.pid()) == 'T');
  target.rx.poll();
  region.reset();
  std::fill(memory.begin(), memory.end(), 0);
  kill(reader.pid(), SIGCONT);
  reader.wait();
}

TEST_P(RmaBetweenProcesses, AHundredThousandUnalignedReadsCompleteOnOneCounter) {
  constexpr size_t count = scaled(101'001);
  constexpr size_t size = 7;
  const Bytes memory = pattern(1 + count * size);
  Child target(node(), [&](Channel& parent) {
    const Endpoint endpoint;
    const auto region = endpoint.domain->expose(memory, key);
    parent.introduce(endpoint);
    parent.wait(3 * patience);
  });
  const Endpoint origin({.bind_flags = FI_SELECTIVE_COMPLETION, .before_enable = counting(FI_READ)});
  const fi_addr_t peer = target.introduce(origin);
  Bytes fetched(memory.size());
  fetched[0] = memory[0];
  // The target stands still until the first refusal, so that there is one.
  kill(target.pid(), SIGSTOP);
  bool was_refused = false;
  const Deadline deadline("room for a read", 3 * patience);
  for (size_t at = 1; at < memory.size(); at += size) {
    // Nothing but the refused call itself makes progress here.
    ssize_t result = 0;
    while ((result = fi_read(origin, &fetched[at], size, nullptr, peer, at, key, nullptr)) == -FI_EAGAIN) {
      deadline.check();
      if (!std::exchange(was_refused, true)) {
        kill(target.pid(), SIGCONT);
      }
    }
    ASSERT_EQ(result, 0);
  }
  ASSERT_TRUE(was_refused);
  fid_cntr* counter = origin.counters[0].get();
  EXPECT_EQ(fi_cntr_wait(counter, count, patience / 1ms), 0);
  EXPECT_EQ(fi_cntr_read(counter), count);
  EXPECT_EQ(fi_cntr_readerr(counter), 0U);
  EXPECT_TRUE(same_bytes(fetched, memory));
  target.signal();
}

}  // namespace
}  // namespace weft::test
