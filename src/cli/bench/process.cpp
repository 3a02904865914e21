#include "cli/bench/process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>

namespace weft::cli::bench {
namespace {

std::string core_of(int cpu) {
  std::string siblings;
  std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
  return siblings;
}

}  // namespace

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

Failure Child::explain_exit() {
  const int status = end();
  if (WIFSIGNALED(status)) {
    return {Status::crashed, fmt::format("ended by signal {} ({})", WTERMSIG(status), ::strsignal(WTERMSIG(status)))};
  }
  return {Status::crashed, fmt::format("exited with status {}", WEXITSTATUS(status))};
}

Errand::Errand(const std::function<std::string()>& job, std::pair<Channel, Channel> ends)
    : channel_(std::move(ends.first)), child_([&] {
        report(ends.second, job);
        ::pause();
      }) {}

std::string Errand::answer() {
  constexpr double patience_seconds = 30;
  return coordinate({&channel_, 1}, patience_seconds, [this](size_t) { return child_.explain_exit(); });
}

std::vector<int> usable_cpus() {
  cpu_set_t allowed;
  checked(::sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) {
      cpus.push_back(cpu);
    }
  }
  const auto first_core = core_of(cpus.front());
  std::stable_partition(cpus.begin() + 1, cpus.end(), [&](int cpu) { return core_of(cpu) != first_core; });
  return cpus;
}

void pin_to(std::span<const int> cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) {
    CPU_SET(cpu, &set);
  }
  checked(::sched_setaffinity(0, sizeof set, &set), "sched_setaffinity");
}

void refuse_cross_memory() {
  std::array<sock_filter, 5> filter{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  checked(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "PR_SET_NO_NEW_PRIVS");
  // Without the flag, older kernels also turn off speculative stores, which would slow everything that is measured.
  checked(::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program), "seccomp");
}

}  // namespace weft::cli::bench
