// Processes that are short of descriptors, memory, cores or attention.
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <numeric>
#include <sstream>
#include <thread>

#include "scenarios/job.hpp"

namespace weft::test {
namespace {

using Shortage = OnBothPaths;
WEFT_ON_BOTH_PATHS(Shortage);

/// Lowers a soft limit while it lives.
class Limit {
 public:
  Limit(int resource, rlim_t value) : resource_(resource) {
    require(getrlimit(resource, &original_), "getrlimit");
    const rlimit lowered{value, original_.rlim_max};
    require(setrlimit(resource, &lowered), "setrlimit");
  }
  Limit(const Limit&) = delete;
  ~Limit() { setrlimit(resource_, &original_); }

 private:
  int resource_;
  rlimit original_{};
};

// The sanitizers need descriptors and memory of their own.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

/// Holds all descriptors but `spare`.
class DescriptorHog {
 public:
  explicit DescriptorHog(size_t spare) {
    for (int descriptor = 0; (descriptor = dup(STDOUT_FILENO)) >= 0;) {
      held_.push_back(descriptor);
    }
    release(spare);
  }
  ~DescriptorHog() { release(held_.size()); }

 private:
  void release(size_t count) {
    for (; count > 0; --count, held_.pop_back()) {
      close(held_.back());
    }
  }

  Limit limit_{RLIMIT_NOFILE, 128};
  std::vector<int> held_;
};

/// Holds all the memory that malloc can give.
class MemoryHog {
 public:
  MemoryHog() {
    for (size_t size = MiB; size >= sizeof held_; size = size > KiB ? size / 2 : size - sizeof held_) {
      while (void* block = malloc(size)) {
        *static_cast<void**>(block) = std::exchange(held_, block);
      }
    }
  }
  ~MemoryHog() {
    while (held_ != nullptr) {
      free(std::exchange(held_, *static_cast<void**>(held_)));
    }
  }

 private:
  /// The kernel takes a limit of 0 for none.
  Limit limit_{RLIMIT_DATA, 1};
  void* held_ = nullptr;
};

TEST_P(Shortage, OfDescriptorsAtAnyStepIsAnErrorThatNamesThemAndLeaksNone) {
  const Server server(node());
  const Child application([&](const Channel&) {
    Conversation(Endpoint(), server).round();
    const size_t descriptors = open_descriptors();
    size_t failures = 0;
    for (size_t spare = 0; spare == failures && spare < 32; ++spare) {
      const LogCapture log;
      try {
        const DescriptorHog hog(spare);
        const Endpoint endpoint;
        post_tagged(endpoint, endpoint.insert(server.address), {}, 0, FI_DELIVERY_COMPLETE);
        endpoint.tx.next();
      } catch (const std::runtime_error& error) {
        ++failures;
        EXPECT_FALSE(mentions(error.what(), "timed out waiting")) << spare << " spare";
        EXPECT_TRUE(mentions(error.what() + log.text(), "ulimit")) << spare << " spare";
      }
    }
    EXPECT_GT(failures, 0U);
    EXPECT_LT(failures, 32U);
    Conversation(Endpoint(), server).round();
    doze_until([&] { return open_descriptors() <= descriptors; }, "descriptors to be closed");
  });
}

TEST_P(Shortage, OfDescriptorsIsToldToACallerAndBurnsNoCore) {
  const Child receiver(node(), [](const Channel& parent) {
    const Endpoint endpoint;
    parent.introduce(endpoint);
    {
      const DescriptorHog hog(0);
      parent.signal();
      parent.wait_idle();
      await_rest([] { std::this_thread::sleep_for(100ms); });
    }
    parent.signal();
    expect_tagged(endpoint, {}, 0);
    endpoint.rx.next();
    parent.wait();
  });
  const Endpoint endpoint;
  const fi_addr_t peer = receiver.introduce(endpoint);
  receiver.wait();
  post_tagged(endpoint, peer, {}, 0, FI_DELIVERY_COMPLETE);
  const Completion refusal = doze_for_entry(endpoint.tx);
  EXPECT_EQ(refusal.error, FI_EMFILE);
  EXPECT_TRUE(mentions(refusal.cause, "ulimit"));
  receiver.barrier();
  post_tagged(endpoint, peer, {}, 0, FI_DELIVERY_COMPLETE);
  endpoint.tx.next();
  receiver.signal();
}

TEST_P(Shortage, OfMemoryRefusesCallsAndEndsEachAcceptedOperationOnce) {
  const Server known(node());
  const Server unknown(node());
  const Child application([&](const Channel&) {
    const Endpoint endpoint;
    Conversation(endpoint, known).round();
    const std::array peers{endpoint.insert(known.address), endpoint.insert(unknown.address)};
    const Bytes bytes(3000);
    std::array<ssize_t, 2000> results{};
    fid_ep* opened = nullptr;
    int opening = 0;
    {
      const MemoryHog hog;
      opening = fi_endpoint(*endpoint.domain, endpoint.domain->info.get(), &opened, nullptr);
      for (size_t i = 0; i < results.size(); ++i) {
        results[i] = fi_tsend(endpoint, bytes.data(), bytes.size(), nullptr, peers[i % 2], 0, context(i));
      }
      progress_for(100ms);
    }
    EXPECT_EQ(opening, -FI_ENOMEM);
    std::set<void*> pending;
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i] == 0) {
        pending.insert(context(i));
      } else {
        ASSERT_TRUE(results[i] == -FI_ENOMEM || results[i] == -FI_EAGAIN) << results[i];
      }
    }
    while (!pending.empty()) {
      ASSERT_EQ(pending.erase(endpoint.tx.any().op_context), 1U);
    }
    Conversation(endpoint, peers[0]).round();
    Conversation(endpoint, peers[1]).round();
  });
}

TEST_P(Shortage, OfMemoryInAReceiverLosesNothingSilentlyAndPasses) {
  constexpr size_t count = 1000;
  const Bytes sent = pattern(4000);
  const Child receiver(node(), [&](const Channel& parent) {
    const Endpoint endpoint;
    parent.introduce(endpoint);
    parent.barrier();
    {
      const MemoryHog hog;
      parent.signal();
      parent.wait();
      progress_for(100ms);
    }
    parent.signal();
    Bytes received(sent.size());
    std::istringstream delivered(parent.receive());
    for (size_t tag = 0; delivered >> tag;) {
      expect_tagged(endpoint, received, tag);
      endpoint.rx.next();
      ASSERT_TRUE(same_bytes(received, sent));
    }
    parent.signal();
  });
  const Endpoint endpoint;
  const fi_addr_t peer = receiver.introduce(endpoint);
  post_tagged(endpoint, peer, {}, count, FI_DELIVERY_COMPLETE);
  endpoint.tx.next();
  receiver.barrier();
  receiver.wait();
  for (size_t tag = 0; tag < count; ++tag) {
    post_tagged(endpoint, peer, sent, tag, FI_DELIVERY_COMPLETE, context(tag));
  }
  receiver.barrier();
  std::string delivered;
  for (size_t i = 0; i < count; ++i) {
    const Completion entry = endpoint.tx.any();
    delivered += entry.error == 0 ? std::to_string(reinterpret_cast<uintptr_t>(entry.op_context) - 1) + ' ' : "";
  }
  post_tagged(endpoint, peer, sent, count + 1, FI_DELIVERY_COMPLETE);
  endpoint.tx.next();
  receiver.send(delivered + std::to_string(count + 1));
  receiver.wait();
}

#endif

TEST_P(Shortage, OfCoresCostsABarrierSwitchesAndNotTimeSlices) {
  cpu_set_t allowed;
  require(sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
  for (int core = CPU_SETSIZE - 1; CPU_COUNT(&allowed) > 2; --core) {
    CPU_CLR(core, &allowed);
  }
  run_job({"", node(), "", node(), "", node(), "", node()}, [&](const Rank& rank) {
    require(sched_setaffinity(0, sizeof allowed, &allowed), "sched_setaffinity");
    const Endpoint endpoint;
    rank.meet(endpoint);
    all_to_all(rank, endpoint, KiB);
    constexpr size_t batches = 10;
    constexpr size_t barriers = scaled(100);
    std::array<double, batches> milliseconds{};
    for (double& each : milliseconds) {
      const auto before = processor_time();
      for (size_t barrier = 0; barrier < barriers; ++barrier) {
        for (size_t distance = 1; distance < rank.size; distance *= 2) {
          expect_tagged(endpoint, {}, distance);
          WEFT_POST(fi_tinject(endpoint, nullptr, 0, (rank.index + distance) % rank.size, distance));
          endpoint.rx.next();
        }
      }
      each = 1000 * seconds(processor_time() - before) / barriers;
    }
    // A rank that spins through its time slices burns milliseconds on each barrier, even in its best batch.
    EXPECT_LT(*std::min_element(milliseconds.begin(), milliseconds.end()), sanitized ? 3 : 1);
    if (rank.index == 0) {
      report("processor time for a barrier", std::reduce(milliseconds.begin(), milliseconds.end()) / batches, "ms");
    }
    rank.barrier();
  });
}

TEST_P(Shortage, OfAttentionDoesNotHoldUpAFirstSend) {
  const Child receiver(node(), [](const Channel& parent) {
    const Endpoint endpoint;
    Bytes received(100);
    expect_tagged(endpoint, received, 0);
    parent.send(endpoint.name());
    parent.wait_idle();
    endpoint.rx.next();
    EXPECT_TRUE(same_bytes(received, pattern(100)));
  });
  const Endpoint endpoint;
  const Bytes sent = pattern(100);
  EXPECT_EQ(fi_tsend(endpoint, sent.data(), sent.size(), nullptr, endpoint.insert(receiver.receive()), 0, nullptr), 0);
  endpoint.tx.next();
  receiver.signal();
}

TEST_P(Shortage, OfAttentionNeverWeakensDeliveryCompletion) {
  // The test sees the target's memory directly, so it can look at the very moment of completion.
  constexpr size_t capacity = 4 * MiB;
  auto* const memory =
      static_cast<uint8_t*>(mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const Child target(node(), [&](const Channel& parent) {
    const Endpoint endpoint({.progress = FI_PROGRESS_AUTO});
    const auto region = endpoint.domain->expose(memory, capacity, served_key);
    parent.introduce(endpoint);
    parent.wait_idle();
  });
  const Endpoint endpoint;
  const fi_addr_t peer = target.introduce(endpoint);
  for (size_t size = 1; size <= capacity; size *= 4) {
    Bytes written = pattern(size, size);
    const iovec piece{written.data(), size};
    const fi_rma_iov place{.len = size, .key = served_key};
    const fi_msg_rma write{.msg_iov = &piece, .iov_count = 1, .addr = peer, .rma_iov = &place, .rma_iov_count = 1};
    stop(target);
    WEFT_POST(fi_writemsg(endpoint, &write, FI_DELIVERY_COMPLETE | FI_COMPLETION));
    EXPECT_TRUE(endpoint.tx.stays_empty()) << size;
    resume(target);
    endpoint.tx.next();
    EXPECT_TRUE(same_bytes({memory, size}, written));
  }
  target.signal();
  munmap(memory, capacity);
}

}  // namespace
}  // namespace weft::test
