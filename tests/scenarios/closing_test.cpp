// Endpoints that close, and processes that exit, while completed sends are still on their way.
#include <sys/wait.h>

#include "scenarios/traffic.hpp"

namespace weft::test {
namespace {

class Closing : public OnBothPaths {
 protected:
  /// Says when the first message is in, and then expects as many more, in order, as it is told.
  static void receive_all(const Channel& parent) {
    const Endpoint endpoint;
    parent.send(endpoint.name());
    expect_tagged(endpoint, {}, 0);
    doze_for_entry(endpoint.rx);
    parent.signal();
    Bytes received(KiB);
    for (size_t count = std::stoul(parent.receive_idle(3 * patience)), i = 0; i < count; ++i) {
      expect_tagged(endpoint, received, 1);
      endpoint.rx.next();
      ASSERT_TRUE(same_bytes(received, pattern(KiB, i)));
    }
  }

  static fi_addr_t greet(const Endpoint& endpoint, const std::string& address) {
    const fi_addr_t peer = endpoint.insert(address);
    post_tagged(endpoint, peer, {}, 0, FI_DELIVERY_COMPLETE);
    endpoint.tx.next();
    return peer;
  }

  /// Injects until no more is accepted, or `most` times. Returns how many were.
  static size_t inject(const Endpoint& endpoint, fi_addr_t peer, size_t most = 20'000) {
    size_t count = 0;
    while (count < most && fi_tinject(endpoint, pattern(KiB, count).data(), KiB, peer, 1) == 0) {
      ++count;
    }
    return count;
  }

 private:
  Setting usual_linger_{"FI_WEFT_LINGER", nullptr};
};
WEFT_ON_BOTH_PATHS(Closing);

TEST_P(Closing, OrExitingWaitsForAStoppedPeerBeyondTheTimeout) {
  for (const bool exits : {false, true}) {
    Child receiver(node(), receive_all);
    const std::string address = receiver.receive_idle();
    Child sender([&](const Channel& parent) {
      const Endpoint endpoint;
      const fi_addr_t peer = greet(endpoint, address);
      parent.signal();
      parent.wait();
      parent.send(std::to_string(inject(endpoint, peer)));
      if (exits) {
        std::exit(0);
      }
    });
    receiver.wait_idle();
    sender.wait_idle();
    stop(receiver);
    sender.signal();
    receiver.send(sender.receive_idle());
    doze(exits ? 500ms : timeout + 500ms);
    resume(receiver);
  }
}

TEST_P(Closing, GivesUpAtTheLingerOrThePeersDeathAndReportsTheLoss) {
  for (const bool dies : {false, true}) {
    const Setting short_linger("FI_WEFT_LINGER", dies ? nullptr : "0.3");
    Server server(node());
    const StderrCapture errors;
    Endpoint endpoint;
    const fi_addr_t peer = greet(endpoint, server.address);
    const std::string name = "[" + std::to_string(server.pid()) + "]";
    stop(server);
    inject(endpoint, peer, dies ? 10 : 1000);
    if (dies) {
      server.kill();
    }
    const int result = endpoint.close();
    EXPECT_TRUE(dies ? result == -FI_ECONNRESET || result == -FI_ECONNREFUSED : result == -FI_ETIMEDOUT) << result;
    for (const char* part : {"completed sends may be lost", name.c_str(), dies ? "lost " : "FI_WEFT_LINGER"}) {
      EXPECT_TRUE(mentions(errors.text(), part));
    }
  }
}

TEST_P(Closing, DoesNotWaitForAStoppedPeerThatIsOwedNothing) {
  const Server server(node());
  Endpoint endpoint;
  const fi_addr_t peer = greet(endpoint, server.address);
  stop(server);
  const Bytes large(4 * MiB);
  post_tagged(endpoint, peer, large, 1);
  EXPECT_EQ(endpoint.close(), 0);
}

TEST_P(Closing, AfterAFailureTheProcessLeavesWithinTwoSecondsAndSaysWhatIsLost) {
  for (const bool closes_at_exit : {false, true}) {
    const Server server(node());
    const StderrCapture errors;
    const pid_t failing = require(fork(), "fork");
    if (failing == 0) {
      static Endpoint* const endpoint = new Endpoint;
      const fi_addr_t peer = greet(*endpoint, server.address);
      if (closes_at_exit) {
        std::atexit([] { endpoint->close(); });  // After all of weft's own, so that it would run before them.
      }
      kill(server.pid(), SIGSTOP);
      doze_until([&] { return is_stopped(server.pid()); }, "the server to stop");
      inject(*endpoint, peer, 1000);
      std::exit(3);
    }
    int status = 0;
    doze_until([&] { return waitpid(failing, &status, WNOHANG) != 0; }, "the exit", 2s + slack);
    EXPECT_EQ(WEXITSTATUS(status), 3);
    EXPECT_TRUE(mentions(errors.text(), "may be lost"));
  }
}

TEST_P(Closing, AProcessThatExitsWithoutItDeliversAndThenCountsAsDead) {
  Child leaver(node(), [](const Channel& parent) {
    const Endpoint endpoint;
    const fi_addr_t receiver = parent.introduce(endpoint);
    parent.wait();
    inject(endpoint, receiver, 1);
    std::exit(0);
  });
  const Endpoint endpoint;
  const fi_addr_t peer = leaver.introduce(endpoint);
  Bytes received(KiB);
  expect_tagged(endpoint, received, 1, peer);
  expect_tagged(endpoint, {}, 2, peer);
  leaver.signal();
  EXPECT_EQ(doze_for_entry(endpoint.rx).error, 0);
  EXPECT_TRUE(same_bytes(received, pattern(KiB)));
  EXPECT_TRUE(mentions(doze_for_entry(endpoint.rx).cause, "exited without closing"));
}

TEST_P(Closing, TwoEndpointsOfOneThreadNeverWaitForEachOtherAndLoseNothing) {
  const StderrCapture errors;
  const Pair pair(GetParam());
  deliver(pair.a, pair.to_b, pair.b);
  inject(pair.a, pair.to_b);
  inject(pair.b, pair.to_a);
  EXPECT_EQ(pair.a.close(), 0);
  doze(20ms);
  inject(pair.b, pair.to_a, 1);
  EXPECT_EQ(pair.b.close(), 0);
  EXPECT_EQ(errors.text(), "");
}

using ClosingOverTcp = Closing;
INSTANTIATE_TEST_SUITE_P(, ClosingOverTcp, ::testing::Values(Path::tcp), ::testing::PrintToStringParamName());

TEST_P(ClosingOverTcp, OutlastsAnOutage) {
  const Setting longer("FI_WEFT_TIMEOUT", "5");
  Child receiver(node(), receive_all);
  const std::string address = receiver.receive_idle();
  Child sender([&](const Channel& parent) {
    const Endpoint endpoint;
    const fi_addr_t peer = greet(endpoint, address);
    parent.signal();
    parent.wait();
    parent.send(std::to_string(inject(endpoint, peer, 100)));
  });
  receiver.wait_idle();
  sender.wait_idle();
  unplug("n2");
  sender.signal();
  receiver.send(sender.receive_idle());
  doze(2s);
  plug_in("n2");
}

}  // namespace
}  // namespace weft::test
