#pragma once

#include <sys/types.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <utility>

#include "cli/channel.hpp"
#include "os/descriptor.hpp"

namespace weft::cli {

/// A forked process, which ends with this object. Providers run only in these, so none can take the command down.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  Child(Child&& other) noexcept : pid_(std::exchange(other.pid_, 0)), lifeline_(std::move(other.lifeline_)) {}
  ~Child() { end(); }

  pid_t pid() const { return pid_; }
  /// Becomes readable when the process has ended.
  int lifeline() const { return lifeline_.get(); }
  /// Ends a process that has stopped talking, and says how it went: "exited with status 1".
  std::string explain_exit();

 private:
  int end();

  pid_t pid_ = 0;
  os::Descriptor lifeline_;
};

/// A job done in a child, which then stays until this object goes.
class Errand {
 public:
  /// The job threw, crashed or hung.
  struct Failed : std::runtime_error {
    using runtime_error::runtime_error;
  };

  explicit Errand(const std::function<std::string()>& job) : Errand(job, Channel::pair()) {}

  /// What the job returned. Throws Failed if there is no answer.
  std::string answer();
  pid_t pid() const { return child_.pid(); }

 private:
  Errand(const std::function<std::string()>& job, std::pair<Channel, Channel> ends);

  Channel channel_;
  Child child_;
};

}  // namespace weft::cli
