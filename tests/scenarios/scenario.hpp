#pragma once

#include <set>
#include <string>

#include "support/bytes.hpp"
#include "support/child.hpp"

/// Runs every test of a suite with its peer on this node, and again with its peer on another.
#define WEFT_ON_BOTH_PATHS(suite) \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values(Path::shm, Path::tcp), ::testing::PrintToStringParamName())

namespace weft::test {

/// FI_WEFT_TIMEOUT, as every scenario sets it.
inline constexpr Clock::duration timeout = 2s;
/// What a test adds to a promised bound. Only `make soak`, which has the machine to itself, holds weft to the clock.
inline const Clock::duration slack = in_soak() ? 1s : patience;

/// A test on n1 of tools/cluster. The network of each node that it ran a script on is put back afterwards.
class Scenario : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// Runs a shell script on a node, or on "switch", and returns its output. Throws if a command fails.
  std::string run(const std::string& node, const std::string& script);
  /// Joins two nodes by a further link, which both call `name`. Its interface index differs between them.
  void add_link(const std::string& name, const std::string& first, const std::string& second);
  /// Makes the switch lose every packet from and to a node, which sees no change in its own link.
  void unplug(const std::string& node);
  void plug_in(const std::string& node);
  /// Resets a node's TCP connections, and returns how many there were.
  size_t reset_connections(const std::string& node);
  /// The local and remote addresses of a node's TCP connections, a line for each.
  std::string connections(const std::string& node);
  /// Adds an nftables rule for the packets that arrive at a node.
  void filter(const std::string& node, const std::string& rule);

 private:
  Setting timeout_{"FI_WEFT_TIMEOUT", "2"};
  Setting linger_{"FI_WEFT_LINGER", "2"};
  std::set<std::string> changed_;
  int links_ = 0;
};

class OnBothPaths : public Scenario, public ::testing::WithParamInterface<Path> {
 protected:
  static std::string node() { return node_for(GetParam()); }
};

/// Throws if a system call failed.
int require(long result, const char* what);
/// Whether every thread of a process has stopped.
bool is_stopped(pid_t process);
/// Returns once every thread of a child has stopped.
void stop(const Child& child);
void resume(const Child& child);

/// Like await(), but leaves the cores to others: for waits of seconds.
void doze_until(const std::function<bool()>& condition, const char* what, Clock::duration limit = patience);
void doze(Clock::duration duration);

double seconds(Clock::duration duration);
/// Prints a figure that docs/reliability.md quotes.
void report(const std::string& what, double value, const char* unit);
/// Resident memory, once the allocator has returned what earlier tests freed.
size_t settled_resident_bytes();
size_t occurrences(const std::string& text, const std::string& part);

}  // namespace weft::test
