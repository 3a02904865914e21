#pragma once

#include <sys/types.h>

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "cli/bench/channel.hpp"
#include "cli/bench/trial.hpp"
#include "os/descriptor.hpp"

namespace weft::cli::bench {

/// A forked process, which ends with this object. Providers run only in these, so none can take the benchmark down.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  Child(Child&& other) noexcept : pid_(std::exchange(other.pid_, 0)), lifeline_(std::move(other.lifeline_)) {}
  ~Child() { end(); }

  pid_t pid() const { return pid_; }
  /// Becomes readable when the process has ended.
  int lifeline() const { return lifeline_.get(); }
  /// How a process that stopped talking came to its end.
  Failure explain_exit();

 private:
  int end();

  pid_t pid_ = 0;
  os::Descriptor lifeline_;
};

/// A job done in a child, which then stays until this object goes.
class Errand {
 public:
  explicit Errand(const std::function<std::string()>& job) : Errand(job, Channel::pair()) {}

  /// What the job returned. Throws a Failure if it threw, crashed or hung.
  std::string answer();
  pid_t pid() const { return child_.pid(); }

 private:
  Errand(const std::function<std::string()>& job, std::pair<Channel, Channel> ends);

  Channel channel_;
  Child child_;
};

/// The processors that this process may use, ordered so that the first two are different cores if any are.
std::vector<int> usable_cpus();

/// Confines the calling thread, and those that it starts.
void pin_to(std::span<const int> cpus);

/// Makes process_vm_readv and process_vm_writev fail with EPERM from now on, as they do in most containers.
void refuse_cross_memory();

}  // namespace weft::cli::bench
