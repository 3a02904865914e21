// The process that weft is loaded into: its signals, forks and exits.
#include <poll.h>
#include <sys/time.h>

#include <csignal>
#include <thread>

#include "scenarios/job.hpp"

namespace weft::test {
namespace {

using HostProcess = OnBothPaths;
WEFT_ON_BOTH_PATHS(HostProcess);

/// Each signal's handler, and whether this thread blocks it.
std::vector<std::pair<sighandler_t, bool>> signal_state() {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  std::vector<std::pair<sighandler_t, bool>> state;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    state.emplace_back(action.sa_handler, sigismember(&blocked, number) == 1);
  }
  return state;
}

const auto state_before_loading = signal_state();
volatile sig_atomic_t signals_caught = 0;

/// Without SA_RESTART, so that system calls are interrupted.
void count_signal(int number) {
  struct sigaction action {};
  action.sa_handler = [](int) { signals_caught = signals_caught + 1; };
  require(sigaction(number, &action, nullptr), "sigaction");
}

TEST_P(HostProcess, SignalHandlersAndMasksStayAsTheyWere) {
  {
    const Server server(node());
    const Endpoint endpoint({.progress = FI_PROGRESS_AUTO});
    Conversation(endpoint, server).round();
    EXPECT_EQ(signal_state(), state_before_loading);
  }
  EXPECT_EQ(signal_state(), state_before_loading);
}

TEST_P(HostProcess, OnlyTheApplicationsThreadTakesItsSignals) {
  const Server server(node());
  const Child application([&](const Channel&) {
    count_signal(SIGTERM);
    const Endpoint endpoint({.progress = FI_PROGRESS_AUTO});
    Conversation conversation(endpoint, server);
    conversation.round();
    sigset_t termination;
    sigemptyset(&termination);
    sigaddset(&termination, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &termination, nullptr);
    kill(getpid(), SIGTERM);
    conversation.round();
    doze(20ms);
    EXPECT_EQ(signals_caught, 0);
    pthread_sigmask(SIG_UNBLOCK, &termination, nullptr);
    WEFT_AWAIT(signals_caught == 1);
  });
}

TEST_P(HostProcess, WritingToAPeerThatHasGoneRaisesNoSigpipe) {
  const Child application([](const Channel&) {
    count_signal(SIGPIPE);
    Server server(node());
    Endpoint endpoint;
    Conversation conversation(endpoint, server);
    conversation.round();
    // The server dies while this thread is writing, which is before anything could have told it.
    kill(server.pid(), SIGKILL);
    std::optional<Completion> loss;
    WEFT_AWAIT((fi_tinject(endpoint, "gone", 4, conversation.peer, 0), loss = endpoint.tx.poll()).has_value());
    server.kill();
    EXPECT_NE(loss->error, 0);
    endpoint.close();  // It fails if the last inject came after the loss that was read.
    EXPECT_EQ(signals_caught, 0);
  });
}

TEST_P(HostProcess, AStormOfSignalsHarmsNothing) {
  const Server server(node());
  const Child application([&](const Channel&) {
    count_signal(SIGALRM);
    const itimerval often{{0, 200}, {0, 200}};
    require(setitimer(ITIMER_REAL, &often, nullptr), "setitimer");
    const Deadline deadline("100 signals", 3 * patience);
    for (int i = 0; i < 10 || signals_caught < 100; ++i, deadline.check()) {
      const Endpoint endpoint({.wait = FI_WAIT_UNSPEC});
      Conversation(endpoint, server).round();
      fi_cq_tagged_entry entry{};
      EXPECT_EQ(fi_cq_sread(endpoint.rx, &entry, 1, nullptr, 5), -FI_EAGAIN);
    }
  });
}

TEST_P(HostProcess, NoDescriptorSurvivesExec) {
  const Server server(node());
  // A script is spawned without fork handlers, so only close-on-exec can keep descriptors from it.
  const std::string before = run("n1", "ls /proc/self/fd");
  const Endpoint endpoint({.wait = FI_WAIT_FD});
  Conversation(endpoint, server).round();
  EXPECT_EQ(run("n1", "ls /proc/self/fd"), before);
}

TEST_P(HostProcess, ForksUnderTrafficDisturbNothing) {
  const Server server(node());
  const Server other(node());
  std::optional<Endpoint> endpoint(Options{.progress = FI_PROGRESS_AUTO});
  Conversation conversation(*endpoint, server);
  const std::array<Child::Body, 4> children{
      [](const Channel&) { std::exit(0); },
      [](const Channel&) { require(execlp("true", "true", nullptr), "exec"); },
      [&](const Channel&) { Conversation(Endpoint(), other).round(); },
      [&](const Channel&) {
        EXPECT_EQ(fi_tinject(*endpoint, "child", 5, conversation.peer, 0), -FI_EOPBADSTATE);
        endpoint.reset();
      },
  };
  for (size_t i = 0; i < 5 * children.size(); ++i) {
    conversation.start();
    const Child child(children.at(i % children.size()));
    conversation.finish();
  }
  conversation.round();
}

TEST_P(HostProcess, AChildThatOutlivesItsKilledParentDoesNotHideTheDeath) {
  Child victim(node(), [](const Channel& parent) {
    const Endpoint endpoint;
    post_tagged(endpoint, parent.introduce(endpoint), {}, 0, FI_DELIVERY_COMPLETE);
    endpoint.tx.next();
    if (require(fork(), "fork") == 0) {
      parent.send(std::to_string(getpid()));
      std::this_thread::sleep_for(2 * patience);
      _exit(0);
    }
    std::this_thread::sleep_for(patience);
  });
  const Endpoint endpoint;
  const fi_addr_t peer = victim.introduce(endpoint);
  const pid_t orphan = std::stoi(victim.receive());
  stop(victim);
  const DoomedWork work(endpoint, peer);
  victim.kill();
  work.expect_failure(1s);
  EXPECT_EQ(kill(orphan, SIGKILL), 0);
}

TEST_P(HostProcess, ALastInjectOutlivesAnExitWithObjectsOpenAndDataUnread) {
  const Setting usual_linger("FI_WEFT_LINGER", nullptr);
  for (const bool unread_data : {false, true}) {
    SCOPED_TRACE(unread_data ? "with unread data" : "as first contact");
    Child receiver([&](const Channel& parent) {
      Endpoint endpoint;
      const fi_addr_t sender = parent.introduce(endpoint);
      for (int i = 0; unread_data && i < 100; ++i) {
        post_tagged(endpoint, sender, pattern(KiB), 1, FI_INJECT);
      }
      parent.signal();
      parent.wait_idle();
      Bytes received(100);
      expect_tagged(endpoint, received, 0);
      endpoint.rx.next();
      EXPECT_TRUE(same_bytes(received, pattern(100)));
      // What the sender never read counts as lost, unless its provider took it in before the exit.
      const int closing = endpoint.close();
      EXPECT_TRUE(closing == 0 || (unread_data && closing == -FI_ECONNRESET)) << closing;
    });
    Child sender(node(), [](const Channel& parent) {
      const Endpoint endpoint;
      const fi_addr_t peer = parent.introduce(endpoint);
      parent.wait_idle();
      WEFT_POST(fi_tinject(endpoint, pattern(100).data(), 100, peer, 0));
      parent.signal();
      std::exit(0);
    });
    sender.send(receiver.receive_idle());
    receiver.send(sender.receive_idle());
    receiver.wait_idle();
    stop(receiver);
    sender.signal();
    sender.wait_idle();
    await_sleep(sender.pid());
    resume(receiver);
    sender.join();
    receiver.signal();
  }
}

TEST_P(HostProcess, ASleeperStaysAsleepAfterItsClientsHaveClosedOrDied) {
  Child sleeper(node(), [](const Channel& parent) {
    const Endpoint endpoint({.wait = FI_WAIT_FD});
    parent.send(endpoint.name());
    fi_cq_tagged_entry entry{};
    // A receive from the last client fails once that client has been found dead.
    expect_tagged(endpoint, {}, 1, endpoint.insert(parent.receive()));
    endpoint.rx.next_error();
    expect_tagged(endpoint, {}, 1);
    await_rest([&] { EXPECT_EQ(fi_cq_sread(endpoint.rx, &entry, 1, nullptr, 250), -FI_EAGAIN); });
    fid* queue = endpoint.rx.id();
    pollfd descriptor{.events = POLLIN};
    WEFT_CHECK(fi_control(queue, FI_GETWAIT, &descriptor.fd));
    await_rest([&] {
      WEFT_CHECK(fi_trywait(endpoint.domain->fabric.get(), &queue, 1));
      EXPECT_EQ(poll(&descriptor, 1, 250), 0);
    });
    parent.signal();
    const auto start = Clock::now();
    EXPECT_EQ(fi_cq_sread(endpoint.rx, &entry, 1, nullptr, patience / 1ms), 1);
    EXPECT_LT(Clock::now() - start, patience);
  });
  const std::string address = sleeper.receive_idle();
  const auto visit = [&](const Endpoint& endpoint, uint64_t tag) {
    post_tagged(endpoint, endpoint.insert(address), {}, tag, FI_DELIVERY_COMPLETE);
    endpoint.tx.next();
  };
  visit(Endpoint(), 0);
  Child mortal([&](const Channel& parent) {
    const Endpoint endpoint;
    visit(endpoint, 0);
    parent.send(endpoint.name());
    _exit(0);
  });
  const std::string dead_address = mortal.receive_idle();
  mortal.join();
  sleeper.send(dead_address);
  sleeper.wait_idle();
  await_sleep(sleeper.pid());
  visit(Endpoint(), 1);
}

TEST_P(HostProcess, ASignalEndsAWaitOnAQueueAlsoWhileTrafficKeepsItSpinning) {
  for (const bool is_busy : {false, true}) {
    Child sleeper(node(), [](const Channel& parent) {
      std::signal(SIGINT, [](int) {});
      Bytes memory(8);
      const Endpoint endpoint({.wait = FI_WAIT_UNSPEC});
      const auto region = endpoint.domain->expose(memory, served_key);
      fi_eq_attr attributes{.wait_obj = FI_WAIT_UNSPEC};
      Owned<fid_eq> events;
      WEFT_CHECK(fi_eq_open(endpoint.domain->fabric.get(), &attributes, Out(events), nullptr));
      parent.introduce(endpoint);
      fi_cq_tagged_entry entry{};
      uint32_t kind = 0;
      EXPECT_EQ(fi_cq_sread(endpoint.rx, &entry, 1, nullptr, -1), -FI_EAGAIN);
      EXPECT_EQ(fi_eq_sread(events.get(), &kind, &entry, sizeof entry, -1, 0), -FI_EAGAIN);
      poke(memory[0], 1);
      parent.wait();
    });
    const Endpoint endpoint;
    const fi_addr_t peer = sleeper.introduce(endpoint);
    uint8_t has_woken = 0;
    for (const Deadline deadline("both waits to end"); has_woken == 0; deadline.check()) {
      const auto signal_at = Clock::now() + 50ms;
      do {
        WEFT_POST(fi_read(endpoint, &has_woken, 1, nullptr, peer, 0, served_key, nullptr));
        endpoint.tx.next();
        std::this_thread::sleep_for(is_busy ? 0ms : 20ms);
      } while (Clock::now() < signal_at);
      kill(sleeper.pid(), SIGINT);
    }
    sleeper.signal();
  }
}

}  // namespace
}  // namespace weft::test
