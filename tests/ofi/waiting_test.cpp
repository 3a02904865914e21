// Blocking calls, wait objects, poll sets and automatic progress.
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <random>
#include <set>
#include <thread>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

constexpr int patience_ms = patience / 1ms;

enum class Way { queue, counter, queue_descriptor, counter_descriptor, wait_set, wait_set_descriptor };
constexpr std::array ways{
    Way::queue, Way::counter, Way::queue_descriptor, Way::counter_descriptor, Way::wait_set, Way::wait_set_descriptor};

/// An endpoint whose receives can be waited for in one of the ways.
class Sleeper {
 public:
  explicit Sleeper(Way way) : way_(way) {
    fi_wait_attr set_attr{.wait_obj = FI_WAIT_FD};
    WEFT_CHECK(fi_wait_open(domain_.fabric.get(), &set_attr, Out(set_)));
    const fi_wait_obj object = way >= Way::wait_set           ? FI_WAIT_SET
                               : way >= Way::queue_descriptor ? FI_WAIT_FD
                                                              : FI_WAIT_UNSPEC;
    fi_cq_attr queue_attr{.format = FI_CQ_FORMAT_CONTEXT, .wait_obj = object, .wait_set = set_.get()};
    fi_cntr_attr counter_attr{.wait_obj = object, .wait_set = set_.get()};
    WEFT_CHECK(fi_cq_open(domain_, &queue_attr, Out(queue_), nullptr));
    WEFT_CHECK(fi_cntr_open(domain_, &counter_attr, Out(counter_), nullptr));
    WEFT_CHECK(fi_endpoint(domain_, domain_.info.get(), Out(endpoint_), nullptr));
    WEFT_CHECK(fi_ep_bind(endpoint_.get(), &av_->fid, 0));
    WEFT_CHECK(fi_ep_bind(endpoint_.get(), &queue_->fid, FI_TRANSMIT | FI_RECV));
    WEFT_CHECK(fi_ep_bind(endpoint_.get(), &counter_->fid, FI_RECV));
    WEFT_CHECK(fi_enable(endpoint_.get()));
  }

  operator fid_ep*() const { return endpoint_.get(); }
  std::string name() const { return name_of(&endpoint_->fid); }

  /// Sleeps until a receive completes, and says whether one did in time.
  bool receive(int timeout_ms) {
    const auto end = Clock::now() + std::chrono::milliseconds(timeout_ms);
    fi_cq_entry entry{};
    if (way_ == Way::queue) {
      return fi_cq_sread(queue_.get(), &entry, 1, nullptr, timeout_ms) == 1;
    }
    do {
      // Looking only after a wake-up makes a lost one show as a timeout.
      if (!sleep(timeout_ms)) {
        return false;
      }
      const uint64_t count = fi_cntr_read(counter_.get());
      if (fi_cq_read(queue_.get(), &entry, 1) == 1) {
        received_ = std::max(count, received_ + 1);
        return true;
      }
    } while (Clock::now() < end);
    return false;
  }

 private:
  bool sleep(int timeout_ms) {
    switch (way_) {
      case Way::counter:
        return fi_cntr_wait(counter_.get(), received_ + 1, timeout_ms) == 0;
      case Way::wait_set:
        return fi_wait(set_.get(), timeout_ms) == 0;
      case Way::queue_descriptor:
        return sleep_on_descriptor(&queue_->fid, timeout_ms);
      case Way::counter_descriptor:
        return sleep_on_descriptor(&counter_->fid, timeout_ms);
      default:
        return sleep_on_descriptor(&set_->fid, timeout_ms);
    }
  }

  bool sleep_on_descriptor(fid* object, int timeout_ms) const {
    pollfd request{.events = POLLIN};
    WEFT_CHECK(fi_control(object, FI_GETWAIT, &request.fd));
    return fi_trywait(domain_.fabric.get(), &object, 1) == -FI_EAGAIN || poll(&request, 1, timeout_ms) == 1;
  }

  Way way_;
  Domain domain_;
  Owned<fid_av> av_ = domain_.open_av();
  Owned<fid_wait> set_;
  Owned<fid_cq> queue_;
  Owned<fid_cntr> counter_;
  Owned<fid_ep> endpoint_;
  uint64_t received_ = 0;
};

using Waiting = BetweenProcesses;
WEFT_ON_PATHS(Waiting, shm_and_tcp);

TEST_P(Waiting, EveryWaySleepsAndWakesForAMessage) {
  Child sender(node(), [](Channel& parent) {
    const Endpoint endpoint({.wait = FI_WAIT_UNSPEC});
    Bytes buffer(2 * MiB);
    for (size_t i = 0; i < ways.size(); ++i) {
      const fi_addr_t peer = endpoint.insert(parent.receive_idle());
      for (const size_t size : {size_t{8}, size_t{8}, buffer.size()}) {
        parent.wait_idle();
        await_sleep(getppid());
        post_send(endpoint, {.buffer = std::span(buffer).first(size), .peer = peer});
        sleep_for_entry(endpoint.tx);
      }
    }
  });
  Bytes buffer(2 * MiB);
  for (const Way way : ways) {
    SCOPED_TRACE(testing::Message() << "way " << static_cast<int>(way));
    Sleeper sleeper(way);
    sender.send(sleeper.name());
    // The first message also brings the connection.
    for (int message = 0; message < 3; ++message) {
      post_receive(sleeper, {.buffer = buffer});
      if (message == 1) {
        await_rest([&] { EXPECT_FALSE(sleeper.receive(100)); });
      }
      sender.signal();
      ASSERT_TRUE(sleeper.receive(patience_ms)) << "message " << message;
    }
  }
}

TEST_P(Waiting, NoWakeUpIsLostWhenBothSidesSleep) {
  const auto play = [](Channel& other, bool serving) {
    const Endpoint endpoint({.wait = FI_WAIT_UNSPEC});
    const fi_addr_t peer = other.introduce(endpoint);
    std::minstd_rand random(serving ? 1 : 2);
    for (size_t round = 0; round < scaled(2000); ++round) {
      post_receive(endpoint, {});
      if (!serving) {
        sleep_for_entry(endpoint.rx);
      }
      // Delays around the time at which the other side stops spinning.
      const auto end = Clock::now() + std::chrono::microseconds(random() % 150);
      while (Clock::now() < end) {
      }
      WEFT_POST(fi_inject(endpoint, nullptr, 0, peer));
      if (serving) {
        sleep_for_entry(endpoint.rx);
      }
    }
    other.barrier();
    EXPECT_FALSE(endpoint.rx.poll());
  };
  Child child(node(), [&](Channel& parent) { play(parent, false); });
  play(child, true);
}

TEST_P(Waiting, ASleepingSenderWakesForRoomAndForAcknowledgements) {
  constexpr size_t count = 400;
  Bytes buffer(16 * KiB);
  Child receiver(node(), [&](Channel& parent) {
    const Endpoint endpoint({.wait = FI_WAIT_UNSPEC});
    parent.introduce(endpoint);
    await_sleep(getppid());
    for (size_t i = 0; i < count; ++i) {
      post_receive(endpoint, {.buffer = buffer});
      sleep_for_entry(endpoint.rx);
    }
    parent.wait_idle();
  });
  const Endpoint sender({.bind_flags = FI_SELECTIVE_COMPLETION, .before_enable = counting(FI_SEND)});
  const fi_addr_t peer = receiver.introduce(sender);
  for (size_t i = 0; i < count; ++i) {
    post_send(sender, {.buffer = buffer, .peer = peer, .flags = FI_DELIVERY_COMPLETE});
  }
  EXPECT_EQ(fi_cntr_wait(sender.counters[0].get(), count, patience_ms), 0);
  receiver.signal();
}

TEST_P(Waiting, AutomaticProgressServesATargetThatMakesNoCallAndThenRests) {
  const Bytes expected = pattern(2 * MiB);
  Child target(node(), [&](Channel& parent) {
    const Endpoint endpoint({.progress = FI_PROGRESS_AUTO});
    Bytes memory(expected.size());
    Bytes received(expected.size());
    const auto region = endpoint.domain->expose(memory, key);
    post_receive(endpoint, {.buffer = received});
    parent.send(endpoint.name());
    parent.wait_idle();
    await_rest([] { std::this_thread::sleep_for(100ms); });
    parent.signal();
    parent.wait_idle();
    EXPECT_TRUE(endpoint.rx.poll());
    EXPECT_TRUE(same_bytes(memory, expected));
    EXPECT_TRUE(same_bytes(received, expected));
  });
  const Endpoint origin;
  const fi_addr_t peer = origin.insert(target.receive());
  Bytes buffer = expected;
  post_write(origin, {.buffer = buffer, .peer = peer, .key = key});
  origin.tx.next();
  target.signal();
  target.wait_idle();
  uint64_t zero = 0;
  post_sum(origin, {.buffer = bytes_of(zero), .peer = peer, .key = key});
  post_send(origin, {.buffer = buffer, .peer = peer, .flags = FI_DELIVERY_COMPLETE});
  origin.tx.drain(2);
  Bytes fetched(expected.size());
  post_read(origin, {.buffer = fetched, .peer = peer, .key = key});
  origin.tx.next();
  EXPECT_TRUE(same_bytes(fetched, expected));
  target.signal();
  target.join();
}

TEST_P(Waiting, AutomaticProgressFinishesWhatAnOriginLeftBehind) {
  Bytes expected = pattern(8 * MiB);
  Child origin(node(), [&](Channel& parent) {
    const Endpoint endpoint({.progress = FI_PROGRESS_AUTO});
    const fi_addr_t peer = parent.introduce(endpoint);
    post_write(endpoint, {.buffer = expected, .peer = peer, .key = key});
    post_send(endpoint, {.buffer = expected, .peer = peer});
    parent.wait_idle();
    endpoint.tx.drain(2);
  });
  const Endpoint target({.caps = usual_caps | FI_RMA_EVENT});
  Bytes memory(expected.size());
  const auto counter = target.domain->open_counter();
  const auto region = target.domain->expose(memory, key);
  WEFT_CHECK(fi_mr_bind(region.get(), &counter->fid, FI_REMOTE_WRITE));
  origin.introduce(target);
  // This counter is bound to no endpoint, as in OpenSHMEM, and waiting on it must still drive them.
  ASSERT_EQ(fi_cntr_wait(counter.get(), 1, patience_ms), 0);
  EXPECT_TRUE(same_bytes(memory, expected));
  Bytes received(expected.size());
  post_receive(target, {.buffer = received});
  target.rx.next();
  EXPECT_TRUE(same_bytes(received, expected));
  origin.signal();
  origin.join();
}

/// Runs `wait`, has another thread do `wake` once this one is waiting, and expects that to end it before its timeout.
ssize_t woken_by(const std::function<void()>& wake, const std::function<ssize_t()>& wait) {
  std::atomic<bool> has_started = false;
  const std::jthread waker([&, waiter = gettid()](const std::stop_token& has_returned) {
    // A wait on FI_WAIT_YIELD never sleeps, and shows by the processor time that it takes.
    const auto enough = processor_time() + 20ms;
    while (!has_returned.stop_requested() && !(has_started && (is_asleep(waiter) || processor_time() > enough))) {
      std::this_thread::sleep_for(1ms);
    }
    wake();
  });
  const auto start = Clock::now();
  has_started = true;
  const ssize_t result = wait();
  EXPECT_LT(Clock::now() - start, patience);
  return result;
}

TEST(WaitingThreads, AQueueWakesForASignalAMessageToSelfAndAnError) {
  for (const auto object : {FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD}) {
    SCOPED_TRACE(object);
    const Pair pair(Path::self, {.threading = FI_THREAD_SAFE, .wait = object});
    fi_cq_tagged_entry entry{};
    fi_addr_t source = FI_ADDR_NOTAVAIL;
    const auto read = [&] { return fi_cq_sreadfrom(pair.b.rx, &entry, 1, &source, nullptr, patience_ms); };
    post_receive(pair.b, {});
    post_receive(pair.b, {.context = context(1)});
    EXPECT_EQ(fi_cq_sread(pair.b.rx, &entry, 1, nullptr, 0), -FI_EAGAIN);
    EXPECT_EQ(woken_by([&] { fi_cq_signal(pair.b.rx); }, read), -FI_EAGAIN);
    EXPECT_EQ(woken_by([&] { fi_inject(pair.a, nullptr, 0, pair.to_b); }, read), 1);
    EXPECT_EQ(source, pair.to_a);
    EXPECT_EQ(woken_by([&] { fi_cancel(pair.b.id(), context(1)); }, read), -FI_EAVAIL);
  }
}

TEST(WaitingThreads, ACounterWakesForAnAdditionAndAnError) {
  const Domain domain({.threading = FI_THREAD_SAFE});
  const auto counter = domain.open_counter();
  const auto wait_for = [&](uint64_t threshold) {
    return [&counter, threshold] { return fi_cntr_wait(counter.get(), threshold, patience_ms); };
  };
  EXPECT_EQ(woken_by([&] { fi_cntr_add(counter.get(), 2); }, wait_for(2)), 0);
  EXPECT_EQ(woken_by([&] { fi_cntr_set(counter.get(), 5); }, wait_for(5)), 0);
  EXPECT_EQ(woken_by([&] { fi_cntr_adderr(counter.get(), 1); }, wait_for(9)), -FI_EAVAIL);
}

TEST(WaitingThreads, SeveralSleepersOnOneCounterAllWake) {
  const Domain domain({.threading = FI_THREAD_SAFE});
  const auto counter = domain.open_counter();
  const auto start = Clock::now();
  // Each thread passes the turn to the next.
  run_threads(4, [&](size_t index) {
    for (uint64_t turn = index; turn < 200; turn += 4) {
      WEFT_CHECK(fi_cntr_wait(counter.get(), turn, patience_ms));
      WEFT_CHECK(fi_cntr_add(counter.get(), 1));
    }
  });
  EXPECT_LT(Clock::now() - start, patience);
  EXPECT_EQ(fi_cntr_read(counter.get()), 200U);
}

TEST(WaitingThreads, AnEventQueueSleepsAndWakesForAWrittenEvent) {
  const Domain domain({.threading = FI_THREAD_SAFE});
  fi_eq_attr attr{.flags = FI_WRITE, .wait_obj = FI_WAIT_FD};
  Owned<fid_eq> events;
  WEFT_CHECK(fi_eq_open(domain.fabric.get(), &attr, Out(events), nullptr));
  uint32_t kind = 0;
  fi_eq_entry entry{};
  const auto read = [&](int timeout_ms) {
    return fi_eq_sread(events.get(), &kind, &entry, sizeof entry, timeout_ms, 0);
  };
  await_rest([&] { EXPECT_EQ(read(100), -FI_EAGAIN); });
  const fi_eq_entry written{.data = 42};
  const auto write = [&] { fi_eq_write(events.get(), FI_NOTIFY, &written, sizeof written, 0); };
  EXPECT_EQ(woken_by(write, [&] { return read(patience_ms); }), sizeof entry);
  EXPECT_EQ(entry.data, 42U);

  pollfd request{.events = POLLIN};
  fid* object = &events->fid;
  WEFT_CHECK(fi_control(object, FI_GETWAIT, &request.fd));
  ASSERT_EQ(fi_trywait(domain.fabric.get(), &object, 1), 0);
  EXPECT_EQ(woken_by(write, [&] { return poll(&request, 1, patience_ms); }), 1);
  EXPECT_EQ(fi_trywait(domain.fabric.get(), &object, 1), -FI_EAGAIN);
}

TEST(WaitObjects, ReportTheirKindAndHonourTimeouts) {
  const Endpoint endpoint({.wait = FI_WAIT_FD});
  fi_wait_obj kind = FI_WAIT_NONE;
  EXPECT_EQ(fi_control(endpoint.rx.id(), FI_GETWAITOBJ, &kind), 0);
  EXPECT_EQ(kind, FI_WAIT_FD);
  const auto counter = endpoint.domain->open_counter();
  fi_cq_tagged_entry entry{};
  const auto start = Clock::now();
  EXPECT_EQ(fi_cq_sread(endpoint.rx, &entry, 1, nullptr, 20), -FI_EAGAIN);
  EXPECT_EQ(fi_cntr_wait(counter.get(), 1, 20), -FI_ETIMEDOUT);
  EXPECT_GE(Clock::now() - start, 40ms);
}

using PollSets = OnPath;
WEFT_ON_PATHS(PollSets, shm_and_tcp);

TEST_P(PollSets, DriveTheirMembersAndNameThoseWithNews) {
  const Pair pair(GetParam(), {.before_enable = counting(FI_RECV)});
  const std::array members{pair.b.tx.id(), pair.b.rx.id(), &pair.b.counters[0]->fid};
  fi_poll_attr attr{};
  Owned<fid_poll> set;
  WEFT_CHECK(fi_poll_open(*pair.b.domain, &attr, Out(set)));
  for (fid* member : members) {
    member->context = member;
    WEFT_CHECK(fi_poll_add(set.get(), member, 0));
  }
  std::array<void*, 3> ready{};
  const auto poll_set = [&](int room) {
    return std::vector(ready.begin(), ready.begin() + WEFT_CHECK(fi_poll(set.get(), ready.data(), room)));
  };
  EXPECT_TRUE(poll_set(3).empty());
  post_receive(pair.b, {});
  WEFT_POST(fi_inject(pair.a, nullptr, 0, pair.to_b));
  // The provider's own thread may deliver the message between the looks at two members.
  std::set<void*> news;
  for (const Deadline deadline("news from fi_poll"); news.size() < 2; deadline.check()) {
    const std::vector<void*> more = poll_set(3);
    news.insert(more.begin(), more.end());
  }
  EXPECT_TRUE(std::is_permutation(news.begin(), news.end(), members.begin() + 1, members.end()));
  EXPECT_EQ(poll_set(3), std::vector<void*>{members[1]}) << "a counter is news once, a queue until it is read";
  for (fid* member : members) {
    EXPECT_EQ(fi_poll_del(set.get(), member, 0), 0);
  }
  EXPECT_TRUE(poll_set(3).empty());
}

}  // namespace
}  // namespace weft::test
