// Delivery under pressure: floods, senders that leave or compute, huge messages, and refused system calls.
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

using Flow = OnPath;
WEFT_ON_PATHS(Flow, all_paths);

void receive_last_first(Path path, size_t count, size_t size, uint64_t flags) {
  const Pair pair(path);
  Bytes sent = pattern(size + count);
  const auto message = [&](size_t i) { return std::span(sent).subspan(i, size); };
  for (size_t i = 0; i < count; ++i) {
    post_send(pair.a, {.buffer = message(i), .peer = pair.to_b, .tag = i, .flags = flags});
  }
  Bytes received(size);
  for (size_t turn = 0; turn < count; ++turn) {
    const size_t i = (turn + count - 1) % count;
    post_receive(pair.b, {.buffer = received, .tag = i});
    pair.b.rx.next();
    ASSERT_TRUE(same_bytes(received, message(i))) << "message " << i;
  }
  pair.a.tx.drain(count);
}

TEST_P(Flow, TheLastOfTwentyThousandInjectsCanBeReceivedFirst) {
  receive_last_first(GetParam(), scaled(20'000), 64, FI_INJECT);
}

TEST_P(Flow, TheLastOfTwentyThousandSendsCanBeReceivedFirstBeyondTheBudget) {
  const Setting budget("FI_WEFT_UNEXPECTED_BUDGET", "1M");
  receive_last_first(GetParam(), scaled(20'000), 2 * KiB, 0);
}

TEST_P(Flow, TheLastOfManyLargeSendsCanBeReceivedFirst) { receive_last_first(GetParam(), scaled(2000), 100 * KiB, 0); }

TEST_P(Flow, TheBudgetIsReturnedAsMessagesAreReceived) {
  const Setting budget("FI_WEFT_UNEXPECTED_BUDGET", "1M");
  const Pair pair(GetParam());
  Bytes buffer(2 * KiB);
  deliver(pair.a, pair.to_b, pair.b);
  // Each send completes before its receive is posted, which it can do only on credit.
  for (size_t i = 0; i < 2000; ++i) {
    post_send(pair.a, {.buffer = buffer, .peer = pair.to_b, .flags = FI_INJECT_COMPLETE});
    pair.a.tx.next();
    post_receive(pair.b, {.buffer = buffer});
    ASSERT_EQ(pair.b.rx.next().len, buffer.size());
  }
}

TEST_P(Flow, EndlessInjectsAreHeldBackUntilTheReceiverTakesThem) {
  const Pair pair(GetParam());
  std::array<uint64_t, 128> message{};
  constexpr size_t too_many = 256 * MiB / sizeof message;
  size_t count = 0;
  // A refusal that outlasts this much progress is the cap, and not a full ring.
  for (size_t refusals = 0; refusals < 2000 && count < too_many; progress()) {
    message[0] = count;
    const ssize_t result = fi_inject(pair.a, &message, sizeof message, pair.to_b);
    ASSERT_TRUE(result == 0 || result == -FI_EAGAIN) << result;
    refusals = result == 0 ? 0 : refusals + 1;
    count += result == 0 ? 1 : 0;
  }
  ASSERT_LT(count, too_many);
  for (size_t i = 0; i < count; ++i) {
    post_receive(pair.b, {.buffer = bytes_of(message)});
    pair.b.rx.next();
    ASSERT_EQ(message[0], i);
  }
  deliver(pair.a, pair.to_b, pair.b);
}

TEST_P(Flow, ManyLargeTransfersShareTheWay) {
  const Pair pair(GetParam());
  constexpr size_t count = 40;
  constexpr size_t size = 600 * KiB;
  Bytes sent = pattern(size + count);
  std::vector<Bytes> received(count, Bytes(size));
  for (size_t i = 0; i < count; ++i) {
    post_send(pair.a, {.buffer = std::span(sent).subspan(i, size), .peer = pair.to_b, .tag = i});
  }
  for (size_t i = count; i-- > 0;) {
    post_receive(pair.b, {.buffer = received[i], .tag = i});
  }
  pair.b.rx.drain(count);
  pair.a.tx.drain(count);
  for (size_t i = 0; i < count; ++i) {
    ASSERT_TRUE(same_bytes(received[i], std::span(sent).subspan(i, size))) << "message " << i;
  }
}

TEST_P(Flow, APeerThatWasQuietForLongIsHeardAmongMany) {
  const PathSettings settings(GetParam());
  const Endpoint hub;
  const auto domain = std::make_shared<Domain>();
  std::vector<std::unique_ptr<Endpoint>> peers;
  for (size_t i = 0; i < 24; ++i) {
    peers.push_back(std::make_unique<Endpoint>(domain));
    deliver(*peers[i], peers[i]->insert(hub.name()), hub);
  }
  for (const auto& peer : peers) {
    fi_cq_tagged_entry entry{};
    for (size_t poll = 0; poll < scaled(10'000); ++poll) {
      ASSERT_EQ(fi_cq_read(hub.rx, &entry, 1), -FI_EAGAIN);
    }
    deliver(*peer, 0, hub);
  }
}

TEST(InjectsAlone, AreHeldUpAtTheCapThoughTheirSenderNeverPolls) {
  const Setting small_budget("FI_WEFT_UNEXPECTED_BUDGET", "1M");
  constexpr size_t cap = 32 * MiB / KiB;
  const Pair pair(Path::shm);
  deliver(pair.a, pair.to_b, pair.b);
  const Bytes bytes(KiB);
  size_t count = 0;
  for (; count < 2 * cap && fi_inject(pair.a, bytes.data(), bytes.size(), pair.to_b) == 0; ++count) {
    pair.b.rx.poll();
  }
  EXPECT_GE(count, cap);
  EXPECT_LT(count, 2 * cap);
}

// A sanitizer would keep shadow memory for every one of the addresses.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

/// More than 4 GiB of addresses over a few windows of memory: one at each end, one on each side of 2 GiB, and one
/// repeated between those.
class HugeBuffer : public Pages {
 public:
  static constexpr size_t window = 2 * MiB;
  static constexpr size_t half = size_t{2} << 30;

  HugeBuffer() : Pages(2 * half + window, MAP_PRIVATE | MAP_NORESERVE) {
    const int file = memfd_create("window", MFD_CLOEXEC);
    EXPECT_EQ(ftruncate(file, window), 0);
    for (size_t at = window; at < size() - window; at += at + 2 * window == half ? 3 * window : window) {
      EXPECT_NE(mmap(data() + at, window, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0),
                MAP_FAILED);
    }
    close(file);
  }

  std::array<std::span<uint8_t>, 4> windows() const {
    return {first(window), subspan(window, window), subspan(half - window, 2 * window), last(window)};
  }
};

TEST(HugeTransfers, PassFourGibibytesOnEveryPath) {
  const HugeBuffer source;
  const HugeBuffer target;
  for (uint64_t seed = 0; const auto window : source.windows()) {
    std::copy_n(pattern(window.size(), ++seed).begin(), window.size(), window.begin());
  }
  const auto check_and_clear = [&] {
    for (size_t i = 0; const auto window : target.windows()) {
      EXPECT_TRUE(same_bytes(window, source.windows().at(i++)));
      std::fill(window.begin(), window.end(), 0);
    }
  };
  for (const Path path : all_paths) {
    SCOPED_TRACE(path);
    const Pair pair(path);
    post_receive(pair.b, {.buffer = target, .tag = 1});
    post_send(pair.a, {.buffer = source, .peer = pair.to_b, .tag = 1});
    const Completion arrival = pair.b.rx.any(6 * patience);
    EXPECT_EQ(arrival.error, 0) << arrival;
    EXPECT_EQ(arrival.len, source.size());
    pair.a.tx.next();
    check_and_clear();
  }
  for (const Path path : shm_and_tcp) {
    for (const size_t size : {HugeBuffer::half - 1, HugeBuffer::half + 1}) {
      const Pair pair(path);
      post_receive(pair.b, {.buffer = target});
      post_send(pair.a, {.buffer = source.first(size), .peer = pair.to_b});
      EXPECT_EQ(pair.b.rx.any(6 * patience).len, size) << path;
      pair.a.tx.next();
      EXPECT_TRUE(same_bytes(target.subspan(size - KiB, KiB), source.subspan(size - KiB, KiB)));
      EXPECT_EQ(target[size], 0);
      std::ranges::fill(target.windows()[2], 0);
    }
  }
  std::ranges::for_each(target.windows(), [](auto window) { std::ranges::fill(window, 0); });
  const Pair pair(Path::shm);
  const auto readable = pair.b.domain->expose(source, 1);
  const auto writable = pair.b.domain->expose(target, 2);
  post_read(pair.a, {.buffer = target, .peer = pair.to_b, .key = 1});
  EXPECT_EQ(pair.a.tx.any(6 * patience).error, 0);
  check_and_clear();
  post_write(pair.a, {.buffer = source, .peer = pair.to_b, .key = 2});
  EXPECT_EQ(pair.a.tx.any(6 * patience).error, 0);
  check_and_clear();
}

#endif

class Injects : public BetweenProcesses {
 protected:
  static void inject(const Endpoint& endpoint, fi_addr_t peer, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const Bytes sent = pattern(size, i);
      WEFT_POST(fi_inject(endpoint, sent.data(), sent.size(), peer));
    }
  }

  static void expect_injects(const Endpoint& endpoint, size_t count) {
    Bytes received(size);
    for (size_t i = 0; i < count; ++i) {
      post_receive(endpoint, {.buffer = received});
      endpoint.rx.next();
      ASSERT_TRUE(same_bytes(received, pattern(size, i))) << "message " << i;
    }
  }

  static constexpr size_t size = 500;
  /// Far more than a ring holds.
  static constexpr size_t burst = 1000;
};
WEFT_ON_PATHS(Injects, shm_and_tcp);

TEST_P(Injects, ArriveAlthoughTheSenderClosesAtOnce) {
  for (const size_t count : {size_t{1}, burst}) {
    Child sender(node(), [&](Channel& parent) {
      const Endpoint endpoint;
      inject(endpoint, parent.introduce(endpoint), count);
    });
    const Endpoint endpoint;
    sender.introduce(endpoint);
    expect_injects(endpoint, count);
    sender.join();
    EXPECT_TRUE(endpoint.rx.stays_empty());
  }
}

TEST_P(Injects, OutliveASenderThatClosedWhileTheReceiverComputed) {
  Child sender(node(), [](Channel& parent) {
    {
      const Endpoint endpoint;
      inject(endpoint, parent.introduce(endpoint), burst);
    }
    parent.signal();
  });
  const Endpoint endpoint;
  sender.introduce(endpoint);
  sender.wait_idle(patience / 2);
  sender.join();
  expect_injects(endpoint, burst);
}

TEST_P(Injects, ArriveAlthoughTheSenderThenComputes) {
  Child sender(node(), [](Channel& parent) {
    const Endpoint endpoint;
    const fi_addr_t peer = parent.introduce(endpoint);
    // The first burst waits for the connection, and the others find it made.
    for (const size_t count : {burst, size_t{2}, burst}) {
      inject(endpoint, peer, count);
      parent.wait_idle();
    }
  });
  const Endpoint endpoint;
  sender.introduce(endpoint);
  for (const size_t count : {burst, size_t{2}, burst}) {
    expect_injects(endpoint, count);
    sender.signal();
  }
}

/// Which of two processes is refused the cross-memory calls, and whether they worked at first.
struct Refusal {
  bool sender;
  bool receiver;
  bool midway;
};

void transfer_large(Channel& channel, bool sending, bool refused, bool midway) {
  const auto refuse = [&] {
    if (refused) {
      refuse_system_calls({SYS_process_vm_readv, SYS_process_vm_writev}, EPERM);
    }
  };
  if (!midway) {
    refuse();
  }
  const Endpoint endpoint;
  const fi_addr_t peer = channel.introduce(endpoint);
  Bytes memory(4 * MiB + 3);
  const auto region = endpoint.domain->expose(memory, 1);
  for (uint64_t round = 0; round < 3; ++round) {
    if (midway && round == 1) {
      refuse();
    }
    Bytes expected = pattern(memory.size(), round);
    channel.barrier();
    if (sending) {
      post_send(endpoint, {.buffer = expected, .peer = peer});
      post_write(endpoint, {.buffer = expected, .peer = peer, .key = 1});
      endpoint.tx.drain(2);
      post_read(endpoint, {.buffer = memory, .peer = peer, .key = 1});
      endpoint.tx.next();
    } else {
      Bytes received(expected.size());
      post_receive(endpoint, {.buffer = received});
      endpoint.rx.next();
      EXPECT_TRUE(same_bytes(received, expected));
    }
    channel.barrier();
    EXPECT_TRUE(same_bytes(memory, expected));
  }
}

TEST(CrossMemory, LargeTransfersArriveWhoeverIsRefusedTheCallsAndWhenever) {
  for (const Refusal refusal : {Refusal{false, false, false}, Refusal{true, true, false}, Refusal{true, false, false},
                                Refusal{false, true, false}, Refusal{true, true, true}, Refusal{true, false, true},
                                Refusal{false, true, true}}) {
    SCOPED_TRACE(testing::Message() << "sender " << refusal.sender << ", receiver " << refusal.receiver << ", midway "
                                    << refusal.midway);
    const Child receiver([&](Channel&) {
      Child sender([&](Channel& parent) { transfer_large(parent, true, refusal.sender, refusal.midway); });
      transfer_large(sender, false, refusal.receiver, refusal.midway);
    });
  }
}

}  // namespace
}  // namespace weft::test
