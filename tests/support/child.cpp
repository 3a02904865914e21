#include "support/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "support/exit.hpp"

#ifdef __SANITIZE_THREAD__
// A child starts the provider's service thread, which ThreadSanitizer forbids by default if the parent had threads.
// A race ends its process at once, because a child leaves by a way that would not change its status.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() {
  return "die_after_fork=0:report_signal_unsafe=0:halt_on_error=1:atexit_sleep_ms=0";
}

// In a child, glibc gives a new thread the stack, and so the id, of one of the parent's. ThreadSanitizer still counts
// that one as alive, and gives up. A thread that needs a larger stack gets a new one.
[[gnu::constructor]] static void give_children_new_stacks() {
  pthread_atfork(nullptr, nullptr, [] {
    pthread_attr_t defaults;
    size_t stack_bytes = 0;
    pthread_getattr_default_np(&defaults);
    pthread_attr_getstacksize(&defaults, &stack_bytes);
    pthread_attr_setstacksize(&defaults, stack_bytes + (1 << 20));
    pthread_setattr_default_np(&defaults);
    pthread_attr_destroy(&defaults);
  });
}
#endif

namespace weft::test {
namespace {

/// Allocates only on failure, so a process that is out of memory can still signal.
template <typename Result>
Result system_check(Result result, std::string_view what) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), std::string(what));
  }
  return result;
}

bool is_true(const char* variable) {
  const char* value = getenv(variable);
  return value != nullptr && std::string_view(value) == "true";
}

void enter(const std::string& node) {
  std::string pid;
  std::ifstream("/run/weft/" + node) >> pid;
  const auto directory = std::filesystem::current_path();
  // A sanitizer's own thread would otherwise keep this one out of the mount namespace.
  system_check(unshare(CLONE_FS), "unshare");
  for (const char* kind : {"net", "uts", "ipc", "mnt"}) {
    const std::string path = "/proc/" + pid + "/ns/" + kind;
    const int space = system_check(open(path.c_str(), O_RDONLY | O_CLOEXEC), "opening node " + node);
    system_check(setns(space, 0), "entering node " + node);
    close(space);
  }
  std::filesystem::current_path(directory);
}

[[noreturn]] void run(const std::string& node, const Child::Body& body, int socket) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  forget_inherited_queues();
  Channel parent(socket);
  try {
    if (!node.empty()) {
      enter(node);
    }
    body(parent);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "in a child process: " << error.what();
  }
  fflush(nullptr);
  exit_child(::testing::Test::HasFailure() ? 1 : 0);
}

}  // namespace

bool in_ci() { return is_true("CI"); }

bool in_soak() { return is_true("WEFT_SOAK"); }

int cluster_nodes() {
  const char* nodes = getenv("WEFT_NODES");
  return getenv("WEFT_NSH") != nullptr && nodes != nullptr ? std::stoi(nodes) : 0;
}

Channel::~Channel() { close(socket_); }

void Channel::send(const std::string& message) const {
  // The extra byte tells an empty message from the end of the stream.
  system_check(::send(socket_, message.c_str(), message.size() + 1, MSG_NOSIGNAL), "writing to the other process");
}

bool Channel::readable(int timeout_ms) const {
  pollfd request{.fd = socket_, .events = POLLIN};
  return poll(&request, 1, timeout_ms) > 0;
}

std::string Channel::read() const {
  const ssize_t size = recv(socket_, nullptr, 0, MSG_PEEK | MSG_TRUNC);
  if (size <= 0) {
    throw std::runtime_error("the other process ended early");
  }
  std::string message(static_cast<size_t>(size) - 1, '\0');
  system_check(recv(socket_, message.data(), message.size(), 0), "reading from the other process");
  return message;
}

std::string Channel::receive(Clock::duration limit) const {
  await([&] { return readable(0); }, "word from the other process", limit);
  progress();  // See barrier().
  return read();
}

std::string Channel::receive_idle(Clock::duration limit) const {
  const Deadline deadline("word from the other process", limit);
  while (!readable(1000)) {
    deadline.check();
  }
  return read();
}

// ThreadSanitizer cannot follow an order that leads through another process. Progress on both sides of the wait takes
// the provider's locks, which orders this thread's use of a buffer against that of the provider's thread.
void Channel::barrier() const {
  progress();
  signal();
  wait();
}

fi_addr_t Channel::introduce(const Endpoint& endpoint) const {
  send(endpoint.name());
  return endpoint.insert(receive());
}

Child::Child(const std::string& node, const Body& body) : Channel(-1) {
  std::array<int, 2> ends{};
  system_check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  socket_ = ends[0];
  fflush(nullptr);
  pid_ = system_check(fork(), "fork");
  if (pid_ == 0) {
    close(ends[0]);
    run(node, body, ends[1]);
  }
  close(ends[1]);
}

Child::~Child() {
  if (std::uncaught_exceptions() > 0 || ::testing::Test::HasFailure()) {
    kill();
  }
  join();
}

void Child::join(Clock::duration limit) {
  if (pid_ < 0) {
    return;
  }
  const auto end = Clock::now() + limit;
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    if (Clock::now() > end) {
      ADD_FAILURE() << "a child process did not end in time";
      kill();
      return;
    }
    progress();
    usleep(100);
  }
  pid_ = -1;
  if (WIFSIGNALED(status)) {
    ADD_FAILURE() << "a child process died: " << strsignal(WTERMSIG(status));
  } else if (WEXITSTATUS(status) != 0) {
    ADD_FAILURE() << "a child process failed with status " << WEXITSTATUS(status);
  }
}

void Child::kill() {
  if (pid_ > 0) {
    ::kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    pid_ = -1;
  }
}

}  // namespace weft::test
