// Honest limits, the cost of an endpoint, and many threads.
#include <malloc.h>
#include <sys/resource.h>

#include <atomic>
#include <deque>
#include <thread>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

void limit_descriptors(rlim_t soft, rlim_t hard) {
  const rlimit limit{soft, hard};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

void allow_all_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit_descriptors(limit.rlim_max, limit.rlim_max);
}

/// Endpoints that share an address vector and a queue, so that they hold nothing but themselves.
struct Crowd {
  /// Opens one more, and gives the first error.
  int grow() {
    Owned<fid_ep> endpoint;
    int result = fi_endpoint(domain, domain.info.get(), Out(endpoint), nullptr);
    if (result == 0) {
      WEFT_CHECK(fi_ep_bind(endpoint.get(), &av->fid, 0));
      WEFT_CHECK(fi_ep_bind(endpoint.get(), queue.id(), FI_TRANSMIT | FI_RECV));
      result = fi_enable(endpoint.get());
    }
    if (result == 0) {
      members.push_back(std::move(endpoint));
    }
    return result;
  }

  void expect_each_to_message_itself() const {
    for (const auto& member : members) {
      fi_addr_t self = insert(av.get(), name_of(&member->fid));
      post_receive(member.get(), {.context = member.get()});
      WEFT_POST(fi_inject(member.get(), nullptr, 0, self));
      ASSERT_EQ(queue.next().op_context, member.get());
      WEFT_CHECK(fi_av_remove(av.get(), &self, 1, 0));
    }
  }

  Domain domain;
  Owned<fid_av> av = domain.open_av();
  Queue queue{domain};
  std::vector<Owned<fid_ep>> members;
};

TEST(Limits, WithFewDescriptorsTheAdvertisedEndpointsOpenAndMoreFailCleanly) {
  const Child child([](Channel&) {
    limit_descriptors(256, 256);
    Crowd crowd;
    const size_t advertised = crowd.domain.info->domain_attr->ep_cnt;
    ASSERT_GE(advertised, 70U);
    ASSERT_EQ(crowd.grow(), 0);
    const size_t with_one = open_descriptors();
    while (crowd.members.size() < advertised) {
      ASSERT_EQ(crowd.grow(), 0) << "endpoint " << crowd.members.size() << " of " << advertised;
    }
    crowd.expect_each_to_message_itself();

    const LogCapture log;
    int result = 0;
    while (result == 0 && crowd.members.size() < 1000) {
      result = crowd.grow();
    }
    EXPECT_EQ(result, -FI_EMFILE);
    EXPECT_EQ(crowd.grow(), -FI_EMFILE);
    crowd.expect_each_to_message_itself();
    crowd.members.pop_back();
    EXPECT_EQ(crowd.grow(), 0);
    crowd.members.resize(1);
    EXPECT_TRUE(mentions(log.text(), "descriptors"));
    EXPECT_TRUE(mentions(log.text(), "ulimit -n"));
    EXPECT_EQ(open_descriptors(), with_one);
  });
}

TEST(Limits, WithFewDescriptorsTheOtherAdvertisedCountsAreReachedToo) {
  const Child child([](Channel&) {
    limit_descriptors(256, 256);
    const Domain domain;
    const fi_domain_attr& limits = *domain.info->domain_attr;
    const auto reach = [](size_t count, auto open) {
      ASSERT_GT(count, 0U);
      std::vector<decltype(open(0))> objects;
      // Larger counts are bounded by memory alone.
      for (size_t i = 0; i < std::min(count, scaled(20'000)); ++i) {
        objects.push_back(open(i));
      }
    };
    reach(limits.cq_cnt, [&](size_t) {
      fi_cq_attr attr{.size = 1, .wait_obj = FI_WAIT_FD};
      Owned<fid_cq> queue;
      WEFT_CHECK(fi_cq_open(domain, &attr, Out(queue), nullptr));
      return queue;
    });
    reach(limits.cntr_cnt, [&](size_t) { return domain.open_counter(); });
    reach(limits.mr_cnt, [&](size_t key) { return domain.expose(&limits, 1, key); });

    domain.info->ep_attr->tx_ctx_cnt = limits.max_ep_tx_ctx;
    domain.info->ep_attr->rx_ctx_cnt = limits.max_ep_rx_ctx;
    const auto av = domain.open_av({.rx_ctx_bits = 8});
    const Queue queue(domain);
    Owned<fid_ep> scalable;
    WEFT_CHECK(fi_scalable_ep(domain, domain.info.get(), Out(scalable), nullptr));
    WEFT_CHECK(fi_scalable_ep_bind(scalable.get(), &av->fid, 0));
    WEFT_CHECK(fi_enable(scalable.get()));
    reach(limits.max_ep_rx_ctx, [&](size_t index) {
      Owned<fid_ep> receiver;
      WEFT_CHECK(fi_rx_context(scalable.get(), static_cast<int>(index), nullptr, Out(receiver), nullptr));
      WEFT_CHECK(fi_ep_bind(receiver.get(), queue.id(), FI_RECV));
      WEFT_CHECK(fi_enable(receiver.get()));
      return receiver;
    });
  });
}

TEST(Limits, AnIdleEndpointCostsLittle) {
  constexpr size_t count = 200;
  Crowd crowd;
  ASSERT_EQ(crowd.grow(), 0);
  const auto heap_bytes = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const size_t heap = heap_bytes();
  const size_t resident = resident_bytes();
  const size_t descriptors = open_descriptors();
  for (size_t i = 0; i < count; ++i) {
    ASSERT_EQ(crowd.grow(), 0);
  }
  EXPECT_LE(open_descriptors(), descriptors + 3 * count);
  EXPECT_LE(heap_bytes(), heap + count * 64 * KiB);
  // A sanitizer's shadow memory is resident too.
  EXPECT_LE(resident_bytes(), resident + count * 64 * KiB * (sanitized ? 8 : 1));
}

TEST(Limits, ClosedEndpointsLeaveNoDescriptors) {
  const Endpoint keeps_the_service_thread;
  const size_t before = open_descriptors();
  for (const Path path : all_paths) {
    const Pair pair(path, {.wait = FI_WAIT_FD});
    deliver(pair.a, pair.to_b, pair.b);
    deliver(pair.b, pair.to_a, pair.a);
  }
  WEFT_AWAIT(open_descriptors() <= before);
}

/// A barrier that may lie in memory which processes share. Unlike std::barrier, its wait is bounded.
class Meeting {
 public:
  void attend(size_t parties) {
    ++arrived_;
    for (const Deadline deadline("the other threads", 3 * patience); arrived_ < parties; deadline.check()) {
      std::this_thread::sleep_for(std::chrono::microseconds(50 * parties));
    }
  }

 private:
  std::atomic<size_t> arrived_ = 0;
};

using Threads = OnPath;
WEFT_ON_PATHS(Threads, shm_and_tcp);

void exchange_between_threads(size_t count) {
  const Options options{.threading = FI_THREAD_SAFE, .wait = FI_WAIT_UNSPEC};
  const auto domain = std::make_shared<Domain>(options);
  std::vector<std::string> names(count);
  std::array<Meeting, 3> meetings;
  run_threads(count, [&](size_t index) {
    meetings[0].attend(count);
    const Endpoint endpoint(domain, options);
    names[index] = endpoint.name();
    meetings[1].attend(count);
    const fi_addr_t next = endpoint.insert(names[(index + 1) % count]);
    for (size_t round = 0; round < 3; ++round) {
      size_t sent = index + round;
      size_t received = 0;
      post_receive(endpoint, {.buffer = bytes_of(received), .tag = round});
      post_send(endpoint, {.buffer = bytes_of(sent), .peer = next, .tag = round});
      sleep_for_entry(endpoint.rx);
      sleep_for_entry(endpoint.tx);
      EXPECT_EQ(received, (index + count - 1) % count + round);
    }
    meetings[2].attend(count);
  });
}

TEST_P(Threads, EachCreateAnEndpointOnOneDomainAtOnceAndExchangeMessages) {
  allow_all_descriptors();
  const PathSettings settings(GetParam());
  exchange_between_threads(70);
  if (!sanitized && !HasFailure()) {
    exchange_between_threads(1024);
  }
}

TEST_P(Threads, ShareOneEndpointWithoutLosingOrDoublingAnything) {
  constexpr size_t threads = 4;
  constexpr size_t each = scaled(1000);
  for (const auto mode : {FI_PROGRESS_MANUAL, FI_PROGRESS_AUTO}) {
    const Pair pair(GetParam(), {.progress = mode, .threading = FI_THREAD_SAFE});
    uint64_t total = 0;
    auto region = pair.b.domain->expose(bytes_of(total), 1);
    std::vector<std::atomic<int>> endings(3 * threads * each);
    std::atomic<size_t> started = 0;
    std::atomic<size_t> ended = 0;
    const auto reap = [&] {
      for (const Queue* queue : {&pair.a.tx, &pair.b.rx}) {
        while (const auto entry = queue->poll()) {
          EXPECT_EQ(entry->error, 0);
          ++*static_cast<std::atomic<int>*>(entry->op_context);
          ++ended;
        }
      }
      return ended.load();
    };
    uint64_t one = 1;
    run_threads(threads, [&](size_t index) {
      for (size_t i = index * each; i < (index + 1) * each; ++i) {
        // Staying within the queue's size keeps a thread from waiting on a target that nobody polls.
        const size_t due = started += 3;
        WEFT_AWAIT(reap() + 500 > due);
        post_receive(pair.b, {.tag = i, .context = &endings[3 * i]});
        post_send(pair.a, {.peer = pair.to_b, .tag = i, .context = &endings[3 * i + 1]});
        post_sum(pair.a, {.buffer = bytes_of(one), .peer = pair.to_b, .key = 1, .context = &endings[3 * i + 2]});
        pair.b.domain->expose(bytes_of(one), 2 + index).reset();
      }
    });
    WEFT_AWAIT(reap() == endings.size());
    region.reset();
    EXPECT_EQ(total, threads * each);
    EXPECT_EQ(std::count(endings.begin(), endings.end(), 1), endings.size());
  }
}

/// What the threads of three nodes publish to each other.
struct Directory {
  static constexpr size_t nodes = 3;
  static constexpr size_t threads = sanitized ? 8 : 64;
  struct Entry {
    std::array<char, 64> name;
    uint64_t address;
    uint64_t key;
  };
  std::array<Entry, nodes * threads> entries;
  std::array<Meeting, 2> meetings;
};

void write_round_robin(Directory& directory, size_t node) {
  constexpr size_t rounds = 6;
  constexpr size_t ranks = Directory::nodes * Directory::threads;
  const Options options{.caps = FI_RMA,
                        .progress = FI_PROGRESS_AUTO,
                        .threading = FI_THREAD_SAFE,
                        .version = FI_VERSION(1, 4),
                        .adjust = [](fi_info& hints) { hints.domain_attr->mr_mode = FI_MR_BASIC; },
                        .wait = FI_WAIT_UNSPEC};
  const auto domain = std::make_shared<Domain>(options);
  // Successive rounds go to successive nodes, this one included, and each to another thread there.
  const auto stride = [](size_t round) { return (round + 1) * (Directory::threads + 1) % ranks; };
  run_threads(Directory::threads, [&](size_t thread) {
    const size_t rank = node * Directory::threads + thread;
    const Endpoint endpoint(domain, options);
    std::array<uint64_t, rounds> inbox{};
    auto region = domain->expose(bytes_of(inbox), 0);
    Directory::Entry& own = directory.entries.at(rank);
    own = {{}, reinterpret_cast<uintptr_t>(&inbox), fi_mr_key(region.get())};
    endpoint.name().copy(own.name.data(), own.name.size());
    directory.meetings[0].attend(ranks);
    for (size_t round = 0; round < rounds; ++round) {
      const Directory::Entry& peer = directory.entries.at((rank + stride(round)) % ranks);
      uint64_t word = rank;
      post_write(endpoint, {bytes_of(word), endpoint.insert({peer.name.begin(), peer.name.end()}),
                            peer.address + round * sizeof word, peer.key});
      sleep_for_entry(endpoint.tx);
    }
    directory.meetings[1].attend(ranks);
    region.reset();
    for (size_t round = 0; round < rounds; ++round) {
      EXPECT_EQ((inbox.at(round) + stride(round)) % ranks, rank);
    }
  });
}

TEST(ThreadsOnThreeNodes, WriteToEachOtherWithApi14AndAutomaticProgress) {
  WEFT_REQUIRE_NODES(3);
  allow_all_descriptors();
  const Pages shared(sizeof(Directory), MAP_SHARED);
  Directory& directory = *new (shared.data()) Directory{};
  std::deque<Child> nodes;
  for (size_t node = 0; node < Directory::nodes; ++node) {
    nodes.emplace_back("n" + std::to_string(node + 1), [&](Channel&) { write_round_robin(directory, node); });
  }
}

}  // namespace
}  // namespace weft::test
