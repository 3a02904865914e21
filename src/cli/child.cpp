#include "cli/child.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "cli/system_call.hpp"

namespace weft::cli {

Child::Child(const std::function<void()>& body) {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  lifeline_ = os::Descriptor(ends[0]);
  const os::Descriptor held_by_child(ends[1]);
  pid_ = static_cast<pid_t>(checked(::fork(), "fork"));
  if (pid_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    // Unwinding further would run the parent's destructors here.
    try {
      body();
    } catch (...) {
      ::_exit(1);
    }
    ::_exit(0);
  }
}

int Child::end() {
  int status = 0;
  if (pid_ > 0) {
    // SIGTERM comes first because it lets libfabric's shm remove its files from /dev/shm.
    ::kill(pid_, SIGTERM);
    if (!readable(lifeline(), std::chrono::milliseconds(500))) {
      ::kill(pid_, SIGKILL);
    }
    ::waitpid(std::exchange(pid_, 0), &status, 0);
  }
  return status;
}

std::string Child::explain_exit() {
  const int status = end();
  if (WIFSIGNALED(status)) {
    return fmt::format("ended by signal {} ({})", WTERMSIG(status), ::strsignal(WTERMSIG(status)));
  }
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

Errand::Errand(const std::function<std::string()>& job, std::pair<Channel, Channel> ends)
    : channel_(std::move(ends.first)), child_([&] {
        try {
          ends.second.send(Channel::Kind::result, job());
        } catch (const std::exception& error) {
          ends.second.send(Channel::Kind::failure, error.what());
        }
        ::pause();
      }) {}

std::string Errand::answer() {
  constexpr std::chrono::seconds patience(30);
  if (!readable(channel_.fd(), patience)) {
    throw Failed(fmt::format("no end after {} s", patience.count()));
  }
  auto message = channel_.receive();
  if (!message || message->kind == Channel::Kind::failure) {
    throw Failed(message ? message->body : child_.explain_exit());
  }
  return std::move(message->body);
}

}  // namespace weft::cli
