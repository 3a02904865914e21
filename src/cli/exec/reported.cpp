#include "cli/exec/reported.hpp"

#include <unistd.h>

#include <future>

#include "cli/exec/spawn.hpp"
#include "cli/exec/supervisor.hpp"
#include "cli/message.hpp"
#include "cli/report/recorder.hpp"
#include "cli/system_call.hpp"
#include "os/environment.hpp"
#include "runtime/job_watch.hpp"

namespace weft::cli::exec {
namespace {

using namespace std::chrono_literals;

/// Joining a job changes the environment.
std::vector<std::string> copy_environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    entries.emplace_back(*entry);
  }
  return entries;
}

/// The words of a `weft exec` with these options, and `more` of them.
std::vector<std::string> command_with(const Options& options, std::initializer_list<std::string> more) {
  std::vector<std::string> command = spawn_prefix(options.selection);
  command.insert(command.end() - 1, more);
  command.insert(command.end(), options.command.begin(), options.command.end());
  return command;
}

// A rank cannot join a PMIx server twice: the first one's leaving upsets the fences of the others.
[[noreturn]] void start_again_behind_a_bridge(const Options& options) {
  std::vector<std::string> command = command_with(options, {"--pmi", options.pmi, "--report", *options.report});
  command.insert(command.begin(), {command.front(), "exec", "--keep-provider", "--pmi", "pmi1", "--"});
  replace_with(command);
}

/// The launcher's socket stays joined, for the inner bridge.
void meet(const Options& options, const pmi::Launcher& launcher, std::optional<int> socket,
          std::optional<report::Recorder>& recorder) {
  if (socket) {
    setenv("PMI_FD", std::to_string(checked(dup(*socket), "cannot use the launcher's socket")).c_str(), 1);
  }
  setenv(pmi::depth_variable, "report", 1);  // Keeps these keys apart from those of the inner bridge.
  const auto job = pmi::Job::join(launcher);
  try {
    if (socket && job->pmi1_server() == nullptr) {
      throw std::runtime_error("--report needs a launcher that speaks PMI-1 or PMIx");
    }
    recorder.emplace(*job, *options.report, options.command);
  } catch (const pmi::MissingContribution&) {
    say("some ranks were started without --report; give it to all of them");
    job->abort(EXIT_FAILURE, "some ranks were started without --report");
    _exit(EXIT_FAILURE);
  } catch (const std::runtime_error& error) {
    if (job->rank() == 0) {
      say(error.what());
    }
    job->allgather({});  // No rank may end the job before the reason has been given.
    job->finalize();
    _exit(EXIT_FAILURE);
  }
}

bool is_termination_pending() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGTERM) == 1 || sigismember(&pending, SIGINT) == 1;
}

}  // namespace

void run_reported(const Options& options, const pmi::Launcher& launcher) {
  const auto socket = launcher.offers(pmi::Protocol::pmi1) ? os::number_from_environment("PMI_FD") : std::nullopt;
  if (launcher.kind == pmi::Launcher::Kind::slurm_bare) {
    throw std::runtime_error("--report needs the ranks to meet; give srun --mpi=pmi2 or --mpi=pmix");
  }
  if (launcher.kind != pmi::Launcher::Kind::none && options.pmi == "none") {
    throw std::runtime_error("--report needs weft's bridge, which --pmi none turns off");
  }
  if (launcher.kind != pmi::Launcher::Kind::none && !socket) {
    start_again_behind_a_bridge(options);
  }
  std::vector<std::string> environment = copy_environment();
  Supervisor supervisor(launcher);
  std::optional<report::Recorder> recorder;
  auto meeting = std::async(std::launch::async, [&] { meet(options, launcher, socket, recorder); });
  supervisor.unblock_signals();
  if (const auto limit = start_limit(launcher.size.value_or(0)); meeting.wait_for(limit) != std::future_status::ready) {
    say("the ranks have not all met in " + std::to_string(limit.count()) + " s; give --report to all of them");
    _exit(EXIT_FAILURE);
  }
  meeting.get();
  Supervisor::block_signals();

  supervisor.start(command_with(options, {"--pmi", options.pmi}), true, [&] {
    clearenv();
    for (std::string& entry : environment) {
      putenv(entry.data());
    }
    setenv(runtime::report_listener_variable, recorder->listener_name().c_str(), 1);
    if (socket) {
      setenv(pmi::joined_variable, "1", 1);
    }
  });
  recorder->start();
  const Ending ending = supervisor.wait();
  recorder->finish(ending.status, ending.signal, is_termination_pending);
  ending.imitate();
}

}  // namespace weft::cli::exec
