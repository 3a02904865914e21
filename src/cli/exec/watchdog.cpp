#include "cli/exec/watchdog.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>

#include "cli/exec/relayed.hpp"
#include "cli/exec/supervisor.hpp"
#include "cli/message.hpp"
#include "os/environment.hpp"

namespace weft::cli::exec {
namespace {

/// Only a wire protocol shows how far the program got.
RelayedEnding run_to_end(Supervisor& supervisor, const std::vector<std::string>& command, const pmi::Relay& relay) {
  if (relay.launcher == pmi::Launcher::Kind::slurm_pmi2) {
    return run_relayed(supervisor, command, relay);
  }
  supervisor.start(command, false, [] {});
  return {supervisor.wait()};
}

/// Whether another rank's watchdog ends the step within `limit`. SIGTERM must be blocked.
bool is_terminated_within(std::chrono::milliseconds limit) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  const timespec span{.tv_sec = limit.count() / 1000, .tv_nsec = limit.count() % 1000 * 1'000'000};
  return sigtimedwait(&signals, nullptr, &span) == SIGTERM;
}

// SIGTERM, unlike SIGKILL, lets each rank that has already failed keep its own status.
bool terminate_step() {
  const auto step = os::from_environment("SLURM_JOB_ID") + "." + os::from_environment("SLURM_STEP_ID");
  std::array<const char*, 4> words = {"scancel", "--signal=TERM", step.c_str(), nullptr};
  pid_t child = 0;
  int status = 0;
  return posix_spawnp(&child, words[0], nullptr, nullptr, const_cast<char**>(words.data()), environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

}  // namespace

void run_with_watchdog(const std::vector<std::string>& command, const pmi::Launcher& launcher,
                       const pmi::Relay& relay) {
  Supervisor supervisor(launcher);
  const auto [ending, phase] = run_to_end(supervisor, command, relay);
  using Phase = pmi::Session::Phase;
  if (phase == Phase::finalized || (phase == Phase::unstarted && ending.status == 0) || supervisor.was_sent(SIGTERM)) {
    ending.imitate();
  }
  // If thousands of ranks fail alike, only the first few should ask Slurm's controller.
  const std::chrono::milliseconds turn(launcher.rank);
  // Under PMIx an exit may have come after finalize, while other ranks still work. If it came before, Slurm ends the
  // step itself a second later, provided that the node still has a task then: this wait sees to that.
  const bool may_have_finalized = launcher.kind == pmi::Launcher::Kind::slurm_pmix && ending.signal == 0;
  if (!is_terminated_within((ending.status == 0 ? unfinalized_grace : failure_grace) + turn) && !may_have_finalized) {
    say(fmt::format("rank {} {}; ending the job", launcher.rank, ending.describe()));
    if (!terminate_step()) {
      say("scancel failed, so the other ranks may wait for ever; give srun --kill-on-bad-exit");
    }
  }
  ending.imitate();
}

}  // namespace weft::cli::exec
