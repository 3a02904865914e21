#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <functional>
#include <string>

#include "support/endpoint.hpp"

/// Skips the test, with the reason. Under CI=true, where nothing may be skipped, it fails instead.
#define WEFT_SKIP(reason)        \
  do {                           \
    if (::weft::test::in_ci()) { \
      FAIL() << (reason);        \
    }                            \
    GTEST_SKIP() << (reason);    \
  } while (false)

/// Leaves the test unless it runs under tools/cluster with that many nodes.
#define WEFT_REQUIRE_NODES(count)                                             \
  do {                                                                        \
    if (::weft::test::cluster_nodes() < (count)) {                            \
      WEFT_SKIP("this test needs tools/cluster -n " + std::to_string(count)); \
    }                                                                         \
  } while (false)

namespace weft::test {

bool in_ci();
/// Whether this run is part of `make soak`.
bool in_soak();
/// 0 outside tools/cluster.
int cluster_nodes();

/// One end of the line between a test and its child. Waits are bounded, and throw if the other end has gone.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}
  Channel(const Channel&) = delete;
  ~Channel();

  void send(const std::string& message) const;
  /// Progresses this thread's queues while it waits.
  std::string receive(Clock::duration limit = patience) const;
  /// Makes no libfabric call while it waits, like a program that computes.
  std::string receive_idle(Clock::duration limit = patience) const;

  void signal() const { send("!"); }
  void wait(Clock::duration limit = patience) const { receive(limit); }
  void wait_idle(Clock::duration limit = patience) const { receive_idle(limit); }
  /// Returns once both sides have called it.
  void barrier() const;
  /// Both sides call it: each gives its endpoint's address and inserts the other's.
  fi_addr_t introduce(const Endpoint& endpoint) const;

 protected:
  int socket_;

 private:
  bool readable(int timeout_ms) const;
  std::string read() const;
};

/// Runs `body` in a forked process. A failed assertion, an exception or a crash there fails the test.
/// Start children before opening endpoints, unless the test is about inheriting them.
class Child : public Channel {
 public:
  using Body = std::function<void(Channel& parent)>;
  /// On this node.
  explicit Child(const Body& body) : Child("", body) {}
  /// On a node of tools/cluster, such as "n2".
  Child(const std::string& node, const Body& body);
  /// Calls join(), or kill() if the test has already failed.
  ~Child();

  pid_t pid() const { return pid_; }
  /// Waits, with progress, for the child to end, and fails the test unless it ended well.
  void join(Clock::duration limit = 3 * patience);
  /// Ends the child with SIGKILL, which is no failure.
  void kill();

 private:
  pid_t pid_ = -1;
};

/// The node on which a child is reached by `path` for real: "n2" for TCP, and otherwise this one.
inline std::string node_for(Path path) { return path == Path::tcp ? "n2" : ""; }

}  // namespace weft::test
