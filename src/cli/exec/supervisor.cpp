#include "cli/exec/supervisor.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "cli/exec/ptracer.hpp"
#include "cli/message.hpp"
#include "cli/system_call.hpp"
#include "os/environment.hpp"
#include "runtime/alerts.hpp"

namespace weft::cli::exec {
namespace {

constexpr int signal_status_base = 128;
constexpr const char* signaller_variable = "WEFT_GROUP_SIGNALLER";

// The launchers known here signal a rank's whole process group or step, so what they send has reached the program
// already. Returns the pid of the launcher's daemon, or -1 if that is not what started this process.
pid_t find_group_signaller(const pmi::Launcher& launcher) {
  if (const auto inherited = os::number_from_environment(signaller_variable)) {
    unsetenv(signaller_variable);
    return *inherited;
  }
  using enum pmi::Launcher::Kind;
  const bool leads_group =
      (launcher.kind == hydra || launcher.kind == orte || launcher.kind == prrte) && getpgrp() == getpid();
  return leads_group || os::number_from_environment("SLURM_TASK_PID") == getpid() ? getppid() : -1;
}

sigset_t all_signals() {
  sigset_t signals;
  sigfillset(&signals);
  return signals;
}

}  // namespace

void replace_with(const std::vector<std::string>& command) {
  std::vector<char*> words(command.size() + 1);
  std::transform(command.begin(), command.end(), words.begin(),
                 [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  name_ptracer();
  execvp(words.front(), words.data());
  if (errno == ENOENT && command.front().find('/') == std::string::npos) {
    // mpirun and srun also look in the working folder.
    execvp(fmt::format("./{}", command.front()).c_str(), words.data());
  }
  const int cause = errno;
  say(fmt::format("cannot run {}: {}", command.front(), std::strerror(cause)));
  _exit(cause == ENOENT ? 127 : 126);
}

std::string Ending::describe() const {
  return signal != 0 ? fmt::format("was killed by signal {} ({})", signal, strsignal(signal))
                     : fmt::format("exited with status {}", status);
}

void Ending::imitate() const {
  if (signal != 0) {
    // A core file of this process would replace the program's.
    prctl(PR_SET_DUMPABLE, 0);
    std::signal(signal, SIG_DFL);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, signal);
    pthread_sigmask(SIG_UNBLOCK, &fatal, nullptr);
    raise(signal);
  }
  _exit(status);
}

// An ignored SIGCHLD would discard the program's exit status.
Supervisor::Supervisor(const pmi::Launcher& launcher)
    : group_signaller_(find_group_signaller(launcher)), original_child_handler_(std::signal(SIGCHLD, SIG_DFL)) {
  pthread_sigmask(SIG_SETMASK, nullptr, &original_mask_);
  sigemptyset(&received_);
  block_signals();
}

void Supervisor::block_signals() {
  const auto signals = all_signals();
  pthread_sigmask(SIG_SETMASK, &signals, nullptr);
}

void Supervisor::unblock_signals() const { pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr); }

void Supervisor::start(const std::vector<std::string>& command, bool nested, const std::function<void()>& prepare) {
  const pid_t parent = getpid();
  const pid_t launcher = getppid();
  pid_ = static_cast<pid_t>(checked(fork(), "cannot start the program"));
  if (pid_ > 0) {
    return;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) {
    _exit(EXIT_FAILURE);
  }
  prepare();
  setenv(runtime::launcher_pid_variable, std::to_string(launcher).c_str(), 0);
  if (nested) {
    setenv(signaller_variable, std::to_string(group_signaller_).c_str(), 1);
  }
  std::signal(SIGCHLD, original_child_handler_);
  unblock_signals();
  replace_with(command);
}

Ending Supervisor::wait() {
  const auto signals = all_signals();
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) != pid_) {
    siginfo_t info{};
    if (sigwaitinfo(&signals, &info) < 0 || info.si_signo == SIGCHLD) {
      continue;
    }
    sigaddset(&received_, info.si_signo);
    // A terminal, too, signals the whole group, and so may the program.
    if (info.si_code != SI_KERNEL && info.si_pid != pid_ && info.si_pid != group_signaller_) {
      kill(pid_, info.si_signo);
    } else if (info.si_code == SI_KERNEL && (info.si_signo == SIGTSTP || info.si_signo == SIGTTIN)) {
      // The shell waits for this process to stop before it takes the terminal back.
      raise(SIGSTOP);
    }
  }
  if (WIFSIGNALED(status)) {
    return {.signal = WTERMSIG(status), .status = signal_status_base + WTERMSIG(status)};
  }
  return {.status = WEXITSTATUS(status)};
}

}  // namespace weft::cli::exec
