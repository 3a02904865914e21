// Callers that have no business with the test's own endpoints: wrong secrets, replays, garbage and silence.
#include <arpa/inet.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/un.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <thread>

#include "scenarios/traffic.hpp"

namespace weft::test {
namespace {

constexpr uint16_t port = 20000;
constexpr uid_t nobody = 65534;
constexpr Clock::duration handshake_limit = 5s;

/// A plain stream socket, which weft knows nothing of.
class Wire {
 public:
  explicit Wire(int descriptor) : descriptor_(require(descriptor, "opening a socket")) {}
  /// Connects to a port of n1.
  explicit Wire(const sockaddr_in& address) : Wire(socket(AF_INET, SOCK_STREAM, 0)) {
    require(connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address), "connect");
  }
  /// Connects to an abstract Unix socket.
  explicit Wire(const std::string& name) : Wire(socket(AF_UNIX, SOCK_STREAM, 0)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    const size_t size = sizeof address.sun_family + 1 + name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
    require(connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), size), "connect");
  }
  Wire(const Wire&) = delete;
  ~Wire() { close(descriptor_); }

  static sockaddr_in on_n1(uint16_t number) { return {AF_INET, htons(number), {inet_addr("10.77.0.1")}}; }
  operator int() const { return descriptor_; }
  void write(std::span<const uint8_t> bytes) const { send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL); }

  /// What has arrived, or nothing at all once the other end has hung up.
  std::optional<Bytes> read() const {
    Bytes bytes(64 * KiB);
    const ssize_t size = recv(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT);
    bytes.resize(std::max<ssize_t>(size, 0));
    return size > 0 || (size < 0 && errno == EAGAIN) ? std::optional(bytes) : std::nullopt;
  }

 private:
  int descriptor_;
};

void await_hang_ups(std::deque<Wire>& wires) {
  const auto all_gone = [&] {
    while (!wires.empty() && !wires.front().read()) {
      wires.pop_front();
    }
    return wires.empty();
  };
  doze_until(all_gone, "every stranger to be dropped", handshake_limit + 2 * slack);
}

/// The names of this node's listening abstract sockets: those for inspection, or the others.
std::vector<std::string> local_listeners(bool inspection) {
  std::vector<std::string> names;
  std::ifstream table("/proc/self/net/unix");
  for (std::string line; std::getline(table, line);) {
    if (mentions(line, " 00010000 ") && mentions(line, "@weft") && bool(mentions(line, "inspect")) == inspection) {
      names.push_back(line.substr(line.find('@') + 1));
    }
  }
  return names;
}

/// An endpoint on the known port of n1, with memory and a receive that no stranger may reach.
class Target {
 public:
  explicit Target(const Options& options = {}) {
    const Setting one_port("FI_WEFT_PORT_RANGE", "20000-20000");
    endpoint_.emplace(options);
    region_ = endpoint_->domain->expose(memory_, served_key);
  }

  const Endpoint& operator*() const { return *endpoint_; }
  const Endpoint* operator->() const { return &*endpoint_; }

  void expect_untouched() const {
    const fi_msg_tagged anything{.addr = FI_ADDR_UNSPEC, .ignore = ~0ULL};
    WEFT_POST(fi_trecvmsg(*endpoint_, &anything, FI_PEEK | FI_COMPLETION));
    EXPECT_EQ(endpoint_->rx.any().error, FI_ENOMSG);
    EXPECT_TRUE(same_bytes(memory_, Bytes(memory_.size())));
  }

 private:
  Bytes memory_ = Bytes(KiB);
  std::optional<Endpoint> endpoint_;
  Owned<fid_mr> region_;
};

/// Tries a send, a read and an atomic, and expects each to fail. Returns the last error.
Completion expect_refusal(const Endpoint& endpoint, fi_addr_t peer) {
  uint64_t word = 1;
  post_tagged(endpoint, peer, {}, 0, FI_DELIVERY_COMPLETE);
  WEFT_POST(fi_read(endpoint, &word, sizeof word, nullptr, peer, 0, served_key, nullptr));
  WEFT_POST(
      fi_fetch_atomic(endpoint, &word, 1, nullptr, &word, nullptr, peer, 0, served_key, FI_UINT64, FI_SUM, &word));
  endpoint.tx.next_error(timeout + slack);
  endpoint.tx.next_error();
  return endpoint.tx.next_error();
}

using Guessing = OnBothPaths;
WEFT_ON_BOTH_PATHS(Guessing);

TEST_P(Guessing, TheRightHostAndPortAreNotEnough) {
  // It differs from the target's address in nothing but the secret.
  const std::string predecessor = Target()->name();
  const Target target;
  Child(node(), [&](const Channel&) {
    const Endpoint endpoint;
    expect_refusal(endpoint, endpoint.insert(predecessor));
    expect_refusal(endpoint, insert_service(endpoint, "10.77.0.1", "20000"));
  }).join();
  target.expect_untouched();
}

TEST_P(Guessing, AKeyClosesAnOpenPortToAllWhoLackIt) {
  const Setting key("FI_WEFT_KEY", "the job's key");
  const Target target(listening_on("20000"));
  for (const char* guess : {"the job's key!", static_cast<const char*>(nullptr)}) {
    Child(node(), [&](const Channel&) {
      const Setting wrong("FI_WEFT_KEY", guess);
      const Endpoint endpoint;
      const Completion refusal = expect_refusal(endpoint, insert_service(endpoint, "10.77.0.1", "20000"));
      EXPECT_EQ(refusal.error, FI_EACCES) << refusal;
      EXPECT_FALSE(mentions(refusal.cause, "the job's key"));
    }).join();
  }
  target.expect_untouched();
  Child(node(), [](const Channel&) {
    const Endpoint endpoint;
    post_tagged(endpoint, insert_service(endpoint, "10.77.0.1", "20000"), {}, 0, FI_DELIVERY_COMPLETE);
    endpoint.tx.next();
  }).join();
}

using Strangers = Scenario;

TEST_F(Strangers, AnotherUserNeedsTheAddressAndCannotInspect) {
  if (!mentions(run("n1", "cat /proc/self/uid_map"), "4294967295")) {
    WEFT_SKIP("only the real root can become another user");
  }
  const std::string predecessor = Target()->name();
  const Target target;
  const auto inspection = local_listeners(true);
  ASSERT_EQ(inspection.size(), 1U);
  const Server colleague("");
  Child([&](const Channel&) {
    require(setuid(nobody), "setuid");
    const Wire wire(inspection[0]);
    doze_until([&] { return !wire.read().value_or(Bytes{0}).empty(); }, "the inspection socket's answer");
    EXPECT_FALSE(wire.read().has_value());
    const Endpoint endpoint;
    expect_refusal(endpoint, endpoint.insert(predecessor));
    Conversation(endpoint, colleague).round();
  }).join();
  target.expect_untouched();
}

/// Passes one connection on to the target until either end hangs up. Returns what the caller, then the target, said.
std::array<Bytes, 2> relay(int listener) {
  pollfd waiting{.fd = listener, .events = POLLIN};
  doze_until([&] { return poll(&waiting, 1, 0) > 0; }, "a call to relay");
  const std::array<Wire, 2> ends{Wire(accept(listener, nullptr, nullptr)), Wire(Wire::on_n1(port))};
  std::array<Bytes, 2> said;
  const auto pass_on = [&](size_t from) {
    const auto bytes = ends.at(from).read();
    if (bytes) {
      ends.at(1 - from).write(*bytes);
      said.at(from).insert(said.at(from).end(), bytes->begin(), bytes->end());
    }
    return bytes.has_value();
  };
  doze_until([&] { return !pass_on(0) || !pass_on(1); }, "the relayed call to end");
  return said;
}

TEST_F(Strangers, ARecordedCallHoldsNoSecretAndCannotBeReplayed) {
  const std::string predecessor = Target()->name();
  const Target target;
  const std::string address = target->name();
  const Wire listener(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in relay_address = Wire::on_n1(port + 2);
  require(bind(listener, reinterpret_cast<const sockaddr*>(&relay_address), sizeof relay_address), "bind");
  require(listen(listener, 1), "listen");
  run("n2",
      "nft 'table ip scenario { chain out { type nat hook output priority 0; tcp dport 20000 dnat to :20002; }; }'");
  Child caller("n2", [&](const Channel&) {
    const Endpoint endpoint;
    post_tagged(endpoint, endpoint.insert(address), {}, 0, FI_DELIVERY_COMPLETE);
    endpoint.tx.next();
  });
  const auto said = relay(listener);
  caller.join();
  expect_tagged(*target, {}, 0);
  target->rx.next();

  const auto secret = std::mismatch(address.begin(), address.end(), predecessor.begin()).first;
  for (const Bytes& bytes : said) {
    EXPECT_EQ(memmem(bytes.data(), bytes.size(), &*secret, 8), nullptr);
  }
  std::deque<Wire> replays;
  // Each replay stops at another point. They go in pieces, as if they waited for the target's answers.
  constexpr size_t piece = 13;
  while (replays.size() * piece < said[0].size()) {
    replays.emplace_back(Wire::on_n1(port));
  }
  for (size_t step = 0; step < replays.size(); ++step) {
    const auto rest = std::span(said[0]).subspan(step * piece);
    for (size_t i = step; i < replays.size(); ++i) {
      replays[i].write(rest.first(std::min(piece, rest.size())));
    }
    std::this_thread::sleep_for(1ms);
  }
  await_hang_ups(replays);
  target.expect_untouched();
}

TEST_F(Strangers, GarbageAndSilenceCostBoundedTimeMemoryAndLog) {
  rlimit limit{};
  require(getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur = limit.rlim_max;
  require(setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
  const Server colleague("n2");
  const LogCapture log;
  const Target target;
  const auto local_names = local_listeners(false);
  Conversation conversation(*target, colleague);
  conversation.round();
  const size_t memory = settled_resident_bytes();
  const size_t descriptors = open_descriptors() + 1;  // With the line to the scanner.

  Child scanner([&](const Channel& parent) {
    const std::string line = "GET / HTTP/1.0\r\n\r\n";
    const std::array<Bytes, 5> greetings{Bytes(), Bytes(line.begin(), line.end()), pattern(5), pattern(60'000),
                                         Bytes(4 * KiB, 0xff)};
    std::deque<Wire> wires;
    for (size_t i = 0; i < 3000; ++i) {
      const Wire& wire = i % 2 == 0 ? wires.emplace_back(Wire::on_n1(port)) : wires.emplace_back(local_names.at(0));
      wire.write(greetings.at(i % greetings.size()));
      if (i % 7 == 0) {
        wires.pop_back();
      }
    }
    parent.signal();
    await_hang_ups(wires);
  });
  scanner.wait();
  conversation.round();
  EXPECT_LE(open_descriptors(), descriptors + 1024 + 8);
  report("growth under a scan", (static_cast<double>(resident_bytes()) - static_cast<double>(memory)) / MiB, "MiB");
  if (!sanitized) {
    EXPECT_LT(resident_bytes(), memory + 8 * MiB);
  }
  // Someone who does hold the address still gets in, past the crowd.
  Child("n3", [&](const Channel& parent) {
    const Endpoint endpoint;
    uint64_t word = 0;
    WEFT_POST(
        fi_read(endpoint, &word, sizeof word, nullptr, endpoint.insert(parent.receive()), 0, served_key, nullptr));
    endpoint.tx.next();
  }).send(target->name());

  scanner.join();
  doze_until([&] { return open_descriptors() <= descriptors; }, "descriptors to be closed");
  conversation.round();
  target.expect_untouched();
  EXPECT_LT(log.text().size(), 4 * KiB) << log.text();
}

/// Overwrites every page that this process shares through weft.
void scribble(uint64_t seed) {
  std::ifstream maps("/proc/self/maps");
  size_t mappings = 0;
  for (std::string line; std::getline(maps, line);) {
    if (mentions(line, " rw-s ") && mentions(line, "memfd:weft")) {
      const uintptr_t begin = std::stoull(line, nullptr, 16);
      const size_t size = std::stoull(line.substr(line.find('-') + 1), nullptr, 16) - begin;
      Bytes garbage = seed % 4 == 0 ? Bytes(size, 0xff) : pattern(size, seed);
      // Small numbers get past checks that random ones never reach.
      for (size_t i = 0; seed % 4 > 1 && i < size; ++i) {
        garbage[i] = i % (seed % 4 == 2 ? 4 : 8) == 0 ? garbage[i] % 16 : 0;
      }
      std::copy(garbage.begin(), garbage.end(), reinterpret_cast<uint8_t*>(begin));
      ++mappings;
    }
  }
  EXPECT_GT(mappings, 0U);
}

TEST_F(Strangers, APeerThatCorruptsSharedMemoryCrashesNobody) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    const Setting through_the_pool("FI_WEFT_CROSS_MEMORY", seed < 4 ? "no" : "yes");
    const Server server("");
    const Endpoint endpoint;
    Conversation(endpoint, server).round();
    Child child([&](const Channel& parent) {
      const Endpoint vandal;
      Conversation(vandal, server).round();
      scribble(seed);
      std::this_thread::sleep_for(50ms);
      parent.signal();
      parent.wait_idle();
      fflush(nullptr);
      _exit(HasFailure() ? 1 : 0);
    });
    child.wait();
    Conversation(endpoint, server).round();
    child.signal();
    child.join();
    Conversation(endpoint, server).round();
  }
}

}  // namespace
}  // namespace weft::test
