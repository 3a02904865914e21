// Peers that are killed, cut off, late or restarted, and peers that only seem so.
#include <algorithm>

#include "scenarios/traffic.hpp"

namespace weft::test {
namespace {

using PeerLoss = OnBothPaths;
WEFT_ON_BOTH_PATHS(PeerLoss);

TEST_P(PeerLoss, WorkForAKilledPeerFailsWithinASecondAndOthersAreUntouched) {
  Server victim(node());
  const Server bystander(node());
  const Endpoint endpoint;
  Conversation doomed(endpoint, victim);
  Conversation spared(endpoint, bystander);
  doomed.round();
  spared.round();

  const std::string name = "[" + std::to_string(victim.pid()) + "]";
  stop(victim);
  const DoomedWork work(endpoint, doomed.peer);
  doze(20ms);
  victim.kill();
  EXPECT_TRUE(mentions(work.expect_failure(1s).cause, name));
  spared.round();
  DoomedWork(endpoint, doomed.peer).expect_failure(1s);
  expect_tagged(endpoint, {}, 0, doomed.peer);
  EXPECT_NE(doze_for_entry(endpoint.rx, 1s + slack).error, 0) << "a receive, with no send to find the peer dead";
  spared.round();
}

TEST_P(PeerLoss, WorkForAPeerKilledBeforeFirstContactFailsWithinASecond) {
  Server victim(node());
  victim.kill();
  const Endpoint endpoint;
  DoomedWork(endpoint, endpoint.insert(victim.address)).expect_failure(1s);
}

TEST_P(PeerLoss, AReceiveFromAPeerKilledBeforeFirstContactFailsWithinASecond) {
  Server victim(node());
  victim.kill();
  const Endpoint endpoint;
  expect_tagged(endpoint, {}, 0, endpoint.insert(victim.address));
  EXPECT_EQ(doze_for_entry(endpoint.rx, 1s + slack).error, FI_ECONNREFUSED);
}

TEST_P(PeerLoss, WorkForAPeerKilledDuringTheHandshakeFailsWithinASecond) {
  Server victim(node());
  stop(victim);
  const Endpoint endpoint;
  const DoomedWork work(endpoint, endpoint.insert(victim.address));
  doze(50ms);
  victim.kill();
  work.expect_failure(1s);
}

TEST_P(PeerLoss, TheSideThatWasDialledNoticesADeathTooAndKeepsWhatHadArrived) {
  const Bytes small = pattern(100);
  Child victim(node(), [&](const Channel& parent) {
    const Bytes large(4 * MiB);
    const Endpoint endpoint;
    const fi_addr_t peer = parent.introduce(endpoint);
    post_tagged(endpoint, peer, large, 2);
    post_tagged(endpoint, peer, small, 1, FI_DELIVERY_COMPLETE);
    endpoint.tx.next();
    parent.signal();
    parent.wait_idle();
  });
  const Endpoint endpoint;
  const fi_addr_t peer = victim.introduce(endpoint);
  victim.wait();
  stop(victim);
  const DoomedWork work(endpoint, peer);
  victim.kill();
  work.expect_failure(1s);

  Bytes received(small.size());
  expect_tagged(endpoint, received, 1, peer);
  endpoint.rx.next();
  EXPECT_TRUE(same_bytes(received, small));
  // The payload of the large message died with its sender.
  Bytes large(4 * MiB);
  expect_tagged(endpoint, large, 2, peer);
  EXPECT_NE(doze_for_entry(endpoint.rx, 1s + slack).error, 0);
}

TEST_P(PeerLoss, InjectsThatAKilledPeerHeldUpAreReportedAndEagainEnds) {
  Server victim(node());
  Endpoint endpoint;
  Conversation conversation(endpoint, victim);
  conversation.round();
  stop(victim);
  const Bytes bytes(KiB);
  const auto inject = [&] { return fi_tinject(endpoint, bytes.data(), bytes.size(), conversation.peer, 0); };
  for (const Deadline deadline("-FI_EAGAIN"); inject() != -FI_EAGAIN;) {
    deadline.check();
  }

  victim.kill();
  const Completion loss = doze_for_entry(endpoint.tx, 1s + slack);
  EXPECT_NE(loss.error, 0);
  EXPECT_EQ(loss.op_context, nullptr);
  EXPECT_NE(inject(), -FI_EAGAIN);
  EXPECT_LT(endpoint.close(), 0) << "the last inject was lost too, and nobody has read of that";
}

TEST_P(PeerLoss, ACountedInjectThatIsLostIsCountedOnce) {
  Server victim(node());
  const Endpoint endpoint({.before_enable = counting(FI_SEND)});
  const fi_addr_t peer = endpoint.insert(victim.address);
  post_tagged(endpoint, peer, {}, 0, FI_DELIVERY_COMPLETE);
  endpoint.tx.next();
  stop(victim);
  WEFT_POST(fi_tinject(endpoint, "lost", 4, peer, 0));
  victim.kill();
  EXPECT_EQ(doze_for_entry(endpoint.tx, 1s + slack).op_context, nullptr);
  EXPECT_EQ(fi_cntr_read(endpoint.counters[0].get()) + fi_cntr_readerr(endpoint.counters[0].get()), 2U);
}

TEST_P(PeerLoss, WithoutNullContextsALostInjectFailsTheReadAndSaysWhy) {
  Server victim(node());
  victim.kill();
  const Setting no_null_context("FI_WEFT_NULL_CONTEXT", "no");
  const StderrCapture errors;
  const Endpoint endpoint;
  WEFT_POST(fi_tinject(endpoint, "lost", 4, endpoint.insert(victim.address), 0));
  fi_cq_tagged_entry entry{};
  ssize_t result = 0;
  for (const Deadline deadline("the loss"); (result = fi_cq_read(endpoint.tx, &entry, 1)) == -FI_EAGAIN;) {
    deadline.check();
  }
  EXPECT_EQ(result, -FI_ECONNREFUSED);
  EXPECT_TRUE(mentions(errors.text(), "cannot reach"));
}

TEST_P(PeerLoss, AStoppedPeerIsWaitedForBeyondTheTimeout) {
  const Server known(node());
  const Server unknown(node());
  const Server clogged(node());
  const std::array<Endpoint, 3> endpoints;
  std::array conversations{Conversation(endpoints[0], known), Conversation(endpoints[1], unknown),
                           Conversation(endpoints[2], clogged)};
  conversations[0].round();
  conversations[2].round();
  for (const Server* server : {&known, &unknown, &clogged}) {
    stop(*server);
  }
  // These writes close the TCP window, which is when TCP_USER_TIMEOUT would give up on a live host.
  const Bytes bytes(MiB / 2);
  constexpr size_t writes = 40;
  for (size_t i = 0; i < writes; ++i) {
    WEFT_POST(fi_write(endpoints[2], bytes.data(), bytes.size(), nullptr, conversations[2].peer, MiB / 2, served_key,
                       nullptr));
  }
  conversations[0].start();
  conversations[1].start();
  doze(2 * timeout);

  for (const Server* server : {&known, &unknown, &clogged}) {
    resume(*server);
  }
  conversations[0].finish();
  conversations[1].finish();
  endpoints[2].tx.drain(writes);
  conversations[2].round();
}

TEST_P(PeerLoss, ALateOrRestartedServerIsReachedThroughTheSameAddress) {
  const Endpoint endpoint;
  const fi_addr_t peer = insert_service(endpoint, GetParam() == Path::tcp ? "10.77.0.2" : "10.77.0.1", "20000");
  for (int attempt = 0; attempt < 2; ++attempt) {
    post_tagged(endpoint, peer, {}, 0, FI_DELIVERY_COMPLETE);
    const Completion refusal = doze_for_entry(endpoint.tx, 1s + slack);
    EXPECT_EQ(refusal.error, FI_ECONNREFUSED);
    EXPECT_TRUE(mentions(refusal.cause, "20000"));
  }

  Server first(node(), listening_on("20000"));
  Conversation(endpoint, peer).round();
  stop(first);
  const DoomedWork work(endpoint, peer);
  first.kill();
  // The successor is there in time for the redial, and must not be taken for the old process.
  const Server second(node(), listening_on("20000"));
  work.expect_failure(1s);
  Conversation conversation(endpoint, peer);
  conversation.round();
  EXPECT_EQ(conversation.earlier_atomics(), 0U);
}

/// Sends to a stopped receiver, past any window, and cancels each. A buffer is spoilt as soon as its send has ended.
class CancelledSends {
 public:
  static constexpr size_t count = 600;
  static Bytes message(size_t index) { return pattern(index % 20 == 0 ? 200 * KiB : 8 * KiB, index); }

  CancelledSends(const Endpoint& endpoint, fi_addr_t peer) : endpoint_(endpoint) {
    for (size_t i = 0; i < count; ++i) {
      post_tagged(endpoint, peer, buffers_.emplace_back(message(i)), i, 0, context(i));
    }
    for (size_t i = 0; i < count; ++i) {
      fi_cancel(endpoint.id(), context(i));
    }
  }

  /// Takes the entries that are there, and returns how many sends have ended so far.
  size_t collect() {
    while (const auto entry = endpoint_.tx.poll()) {
      const size_t index = reinterpret_cast<uintptr_t>(entry->op_context) - 1;
      EXPECT_TRUE(errors.emplace(index, entry->error).second) << "a second ending: " << *entry;
      std::fill(buffers_.at(index).begin(), buffers_.at(index).end(), 0xee);
    }
    return errors.size();
  }

  std::map<size_t, int> errors;

 private:
  const Endpoint& endpoint_;
  std::vector<Bytes> buffers_;
};

/// Receives up to an empty message, and tells the parent the tags of the others.
void receive_survivors(const Channel& parent) {
  const Endpoint endpoint;
  parent.introduce(endpoint);
  Bytes received(200 * KiB);
  expect_tagged(endpoint, received, 0);
  endpoint.rx.next();
  parent.barrier();
  std::string tags;
  for (size_t i = 0; i <= CancelledSends::count; ++i) {
    WEFT_POST(fi_trecv(endpoint, received.data(), received.size(), nullptr, FI_ADDR_UNSPEC, 0, ~0ULL, nullptr));
    const Completion entry = doze_for_entry(endpoint.rx);
    if (entry.error != 0) {
      EXPECT_EQ(entry.error, FI_ECANCELED) << entry;
    } else if (entry.len == 0) {
      break;
    } else {
      EXPECT_TRUE(same_bytes(std::span(received).first(entry.len), CancelledSends::message(entry.tag))) << entry;
      tags += std::to_string(entry.tag) + ' ';
    }
  }
  parent.send(tags);
}

TEST_P(PeerLoss, SendsToAStoppedPeerCanBeCancelledAndEndOnceWhetherItResumesOrDies) {
  for (const bool dies : {false, true}) {
    SCOPED_TRACE(dies ? "killed" : "resumed");
    Child receiver(node(), receive_survivors);
    Endpoint endpoint;
    const fi_addr_t peer = receiver.introduce(endpoint);
    post_tagged(endpoint, peer, {}, 0);
    endpoint.tx.next();
    receiver.wait();
    stop(receiver);
    receiver.signal();

    CancelledSends sends(endpoint, peer);
    doze_until([&] { return sends.collect() > 0 && sends.errors.contains(CancelledSends::count - 20); },
               "a send that never started to be cancelled", slack);
    EXPECT_EQ(sends.errors[CancelledSends::count - 20], FI_ECANCELED);
    dies ? receiver.kill() : resume(receiver);
    doze_until([&] { return sends.collect() == CancelledSends::count; }, "every send to end");
    if (!dies) {
      EXPECT_TRUE(endpoint.tx.stays_empty());
      std::string succeeded;
      for (const auto& ending : sends.errors) {
        succeeded += ending.second == 0 ? std::to_string(ending.first) + ' ' : "";
      }
      post_tagged(endpoint, peer, {}, 0);
      EXPECT_EQ(receiver.receive(), succeeded);
    }
    EXPECT_TRUE(endpoint.close() == 0 || dies);
  }
}

using SilentHost = Scenario;

TEST_F(SilentHost, FailsWorkWithinTheTimeoutAndIsReachedAgainOnceItIsBack) {
  const Server server("n2");
  const Server bystander("n3");
  const Endpoint endpoint;
  Conversation conversation(endpoint, server);
  Conversation spared(endpoint, bystander);
  conversation.round();
  spared.round();

  unplug("n2");
  const DoomedWork work(endpoint, conversation.peer);
  EXPECT_TRUE(mentions(work.expect_failure(timeout).cause, "n2["));
  spared.round();
  const Completion again = DoomedWork(endpoint, conversation.peer).expect_failure(timeout);
  EXPECT_TRUE(mentions(again.cause, "10.77.0.2"));

  plug_in("n2");
  Conversation(endpoint, conversation.peer).round();
}

TEST_F(SilentHost, ThatMissedCompletedSendsGetsNoLaterOnesAndBothEndsAreTold) {
  Child receiver("n2", [](const Channel& parent) {
    const Endpoint endpoint;
    const fi_addr_t peer = parent.introduce(endpoint);
    Bytes received(2 * KiB);
    for (int i = 0; i < 30; ++i) {
      expect_tagged(endpoint, received, 0);
    }
    endpoint.rx.drain(10);
    parent.signal();
    EXPECT_TRUE(mentions(doze_for_entry(endpoint.rx).cause, "were lost"));
    parent.barrier();
    expect_tagged(endpoint, received, 0, peer);
    EXPECT_EQ(doze_for_entry(endpoint.rx).error, FI_ECONNRESET);
    post_tagged(endpoint, peer, {}, 0);
    EXPECT_EQ(doze_for_entry(endpoint.tx).error, FI_ECONNRESET);
    parent.barrier();
    EXPECT_TRUE(endpoint.rx.stays_empty());
  });
  const Endpoint endpoint;
  const fi_addr_t peer = receiver.introduce(endpoint);
  const Bytes sent = pattern(2 * KiB);
  const auto send_ten = [&] {
    for (int i = 0; i < 10; ++i) {
      post_tagged(endpoint, peer, sent, 0, 0, context(0));
    }
  };
  send_ten();
  receiver.wait();
  unplug("n2");
  send_ten();
  endpoint.tx.drain(20);
  const Completion loss = doze_for_entry(endpoint.tx, timeout + slack);
  EXPECT_EQ(loss.error, FI_ETIMEDOUT);
  EXPECT_EQ(loss.op_context, nullptr);
  plug_in("n2");
  receiver.barrier();
  send_ten();
  for (int i = 0; i < 10; ++i) {
    EXPECT_TRUE(mentions(doze_for_entry(endpoint.tx).cause, "were lost"));
  }
  receiver.barrier();
}

TEST_F(SilentHost, BehindAFilterThatRejectsCountsAsDeadButBothEndsHearOfTheLossOnceItIsBack) {
  Child receiver("n2", [](const Channel& parent) {
    const Endpoint endpoint;
    parent.introduce(endpoint);
    expect_tagged(endpoint, {}, 0);
    expect_tagged(endpoint, {}, 0);
    endpoint.rx.next();
    EXPECT_TRUE(mentions(doze_for_entry(endpoint.rx).cause, "were lost"));
    parent.barrier();
  });
  const Endpoint endpoint;
  const fi_addr_t peer = receiver.introduce(endpoint);
  post_tagged(endpoint, peer, {}, 0, FI_DELIVERY_COMPLETE);
  endpoint.tx.next();
  filter("n2", "tcp flags & rst == 0 reject with tcp reset");
  post_tagged(endpoint, peer, {}, 0, 0, context(0));
  endpoint.tx.next();
  doze(2s);
  run("n2", "nft flush ruleset");
  const Completion loss = doze_for_entry(endpoint.tx);
  EXPECT_EQ(loss.error, FI_ECONNREFUSED);
  EXPECT_EQ(loss.op_context, nullptr);
  receiver.barrier();
}

TEST_F(SilentHost, IsNoticedByAProcessThatOnlyWaitsToReceive) {
  const Server server("n2");
  const Endpoint endpoint;
  Conversation conversation(endpoint, server);
  conversation.round();
  Bytes received(8);
  expect_tagged(endpoint, received, 0, conversation.peer);
  doze(300ms);

  unplug("n2");
  constexpr auto until_the_next_probe = 1s;
  EXPECT_NE(doze_for_entry(endpoint.rx, until_the_next_probe + timeout + slack).error, 0);
}

}  // namespace
}  // namespace weft::test
