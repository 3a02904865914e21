// Connections between live peers: reset, rejected, blacked out, or made from both ends at once.
#include <future>
#include <random>
#include <thread>

#include "scenarios/job.hpp"

namespace weft::test {
namespace {

using BrokenConnection = Scenario;

TEST_F(BrokenConnection, ResetsAtEitherEndLoseNothing) {
  const Server server("n2");
  const Endpoint endpoint;
  Conversation conversation(endpoint, server);
  conversation.round();

  // The resets come from another thread, so that they fall anywhere in a round.
  auto breaker = std::async(std::launch::async, [&] {
    size_t resets = 0;
    const auto reset = [&] { return resets += reset_connections(resets % 2 == 0 ? "n1" : "n2"); };
    doze_until([&] { return reset() >= 40; }, "40 resets", 3 * patience);
  });
  do {
    conversation.round();
  } while (breaker.wait_for(0s) != std::future_status::ready);
  breaker.get();
  conversation.round();
}

TEST_F(BrokenConnection, ResetsWhileThePeerIsStoppedLoseNothing) {
  const Setting longer("FI_WEFT_TIMEOUT", "30");
  const Server server("n2");
  const Endpoint endpoint;
  Conversation conversation(endpoint, server);
  conversation.round();
  stop(server);
  conversation.start();
  size_t resets = 0;
  const auto end = Clock::now() + 1s;
  doze_until([&] { return (resets += reset_connections("n1")) >= 20 && Clock::now() > end; }, "20 resets");
  resume(server);
  conversation.finish();
}

TEST_F(BrokenConnection, ABriefRejectionLosesNothing) {
  const Server server("n2");
  const Endpoint endpoint;
  Conversation conversation(endpoint, server);
  for (const char* node : {"n1", "n2"}) {
    conversation.round();
    const std::string before = connections("n1");
    // The kernel ends the rejection itself, so a busy machine cannot stretch it into a death.
    auto rejecter = std::async(std::launch::async, [&] {
      run(node, R"(nft 'table inet scenario {
      set rejected { type ipv4_addr; flags timeout; elements = { 10.77.0.1 timeout 200ms, 10.77.0.2 timeout 200ms }; }
      chain in { type filter hook input priority 0; ip saddr @rejected tcp flags & rst == 0 reject with tcp reset; }
    }')");
      std::this_thread::sleep_for(200ms);
    });
    do {
      conversation.round();
    } while (rejecter.wait_for(0s) != std::future_status::ready);
    rejecter.get();
    EXPECT_NE(connections("n1"), before);
  }
}

TEST_F(BrokenConnection, ABlackoutShorterThanTheTimeoutLosesNothing) {
  const Setting longer("FI_WEFT_TIMEOUT", "4");
  const Server server("n2");
  const Endpoint endpoint;
  Conversation conversation(endpoint, server);
  for (const bool reset : {false, true}) {
    SCOPED_TRACE(reset ? "with a reset that the other end never hears of" : "with the connection intact");
    conversation.round();
    unplug("n2");
    conversation.start();
    if (reset) {
      EXPECT_EQ(reset_connections("n1"), 1U);
    }
    doze(2s);
    plug_in("n2");
    conversation.finish();
  }
}

TEST_F(BrokenConnection, AResetWhileThePeerIsStoppedIsNoDeath) {
  const Server server("n2");
  const Endpoint endpoint;
  Conversation conversation(endpoint, server);
  conversation.round();
  stop(server);
  conversation.start();
  EXPECT_EQ(reset_connections("n1"), 1U);
  doze(timeout + 1s);
  resume(server);
  conversation.finish();
}

TEST_F(BrokenConnection, AResetWhileTheDiallerIsStoppedIsNoDeath) {
  Child dialler("n2", [](const Channel& parent) {
    Bytes memory = pattern(KiB);
    const Endpoint endpoint;
    const auto region = endpoint.domain->expose(memory, served_key);
    post_tagged(endpoint, parent.introduce(endpoint), {}, 0, FI_DELIVERY_COMPLETE);
    endpoint.tx.next();
    parent.signal();
    parent.wait_idle();
  });
  const Endpoint endpoint;
  const fi_addr_t peer = dialler.introduce(endpoint);
  dialler.wait();
  stop(dialler);
  Bytes read(KiB);
  WEFT_POST(fi_read(endpoint, read.data(), read.size(), nullptr, peer, 0, served_key, nullptr));
  EXPECT_EQ(reset_connections("n1"), 1U);
  doze(timeout + 1s);
  resume(dialler);
  endpoint.tx.next();
  EXPECT_TRUE(same_bytes(read, pattern(KiB)));
  dialler.signal();
}

class CrossedConnects : public OnBothPaths {
 protected:
  /// Both ranks leave a barrier, a little apart, and send their first messages.
  static void cross(const Rank& rank, const Endpoint& endpoint, fi_addr_t peer, size_t round) {
    std::mt19937 random(static_cast<uint32_t>(2 * round + rank.index));
    const std::array sent{pattern(8, round), pattern(5000, round), pattern(40, round)};
    rank.barrier();
    std::this_thread::sleep_for(random() % 2 * (random() % 300) * 1us);
    for (const Bytes& message : sent) {
      post_tagged(endpoint, peer, message, 0);
    }
    Bytes received(5000);
    for (const Bytes& message : sent) {
      expect_tagged(endpoint, received, 0);
      const size_t size = endpoint.rx.next().len;
      ASSERT_TRUE(same_bytes(std::span(received).first(size), message)) << "round " << round;
    }
    endpoint.tx.drain(sent.size());
    rank.barrier();
  }
};
WEFT_ON_BOTH_PATHS(CrossedConnects);

TEST_P(CrossedConnects, DeliverOnceAndInOrderAndLeakNoDescriptor) {
  run_job({"", node()}, [](const Rank& rank) {
    std::optional<Endpoint> endpoint;
    size_t descriptors = 0;
    for (size_t round = 0; round < scaled(1000) && !HasFailure(); ++round) {
      // In two rounds of three, one rank meets the other's successor on an endpoint that has a history.
      if (!endpoint || round % 3 != rank.index) {
        endpoint.emplace();
      }
      const std::string names = rank.gather(endpoint->name());
      const size_t size = names.size() / 2;
      cross(rank, *endpoint, endpoint->insert(names.substr((1 - rank.index) * size, size)), round);
      if (round == 0) {
        endpoint.reset();
        descriptors = open_descriptors();
      }
    }
    endpoint.reset();
    doze_until([&] { return open_descriptors() <= descriptors; }, "descriptors to be closed");
  });
}

TEST_P(CrossedConnects, WorkWithAPeerThatRestartsOnItsPort) {
  run_job({"", node()}, [](const Rank& rank) {
    const std::array ports{"20000", "20001"};
    const std::array hosts{"10.77.0.1", GetParam() == Path::tcp ? "10.77.0.2" : "10.77.0.1"};
    std::optional<Endpoint> endpoint;
    fi_addr_t peer = FI_ADDR_NOTAVAIL;
    for (size_t round = 0; round < scaled(200) && !HasFailure(); ++round) {
      if (!endpoint || round % 3 != rank.index) {
        endpoint.emplace(listening_on(ports.at(rank.index)));
        peer = insert_service(*endpoint, hosts.at(1 - rank.index), ports.at(1 - rank.index));
      }
      cross(rank, *endpoint, peer, round);
    }
  });
}

}  // namespace
}  // namespace weft::test
