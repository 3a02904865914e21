#include "cli/exec/exec.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "cli/detours.hpp"
#include "cli/exec/bridge.hpp"
#include "cli/exec/container.hpp"
#include "cli/exec/supervisor.hpp"
#include "cli/limits.hpp"
#include "cli/message.hpp"
#include "cli/program.hpp"

namespace weft::cli::exec {
namespace {

using Kind = pmi::Launcher::Kind;
using pmi::Protocol;

// Slurm lets a job wait for ever for a rank that has died, so a bridge stays in between even where none is needed.
// Its exchanges grow with the square of the ranks, so larger jobs are left to srun --kill-on-bad-exit.
constexpr int max_supervised_ranks = 512;

// A socket that took the number of a closed standard stream would become the program's input or output.
// The program still finds the stream closed.
void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) {
      open("/dev/null", O_RDWR | O_CLOEXEC);
    }
  }
}

void select_weft(const Selection& selection, const Program& program, bool speaks_for_job) {
  if (speaks_for_job) {
    warn_if_ruled_out(selection);
    warn_of_detours(program.runtime, selection.provider());
  }
  // An MPI that is told to use a libfabric which it lacks would refuse to start.
  if (program.has_libfabric != false) {
    apply_settings(runtime_settings(selection, program.is_python()));
  } else if (speaks_for_job) {
    say(fmt::format("{} uses {} ({}), which was built without libfabric, so weft will carry nothing",
                    program.path.string(), program.runtime_name(), program.runtime_library.string()));
  }
  apply_settings(libfabric_settings(selection));
  if (is_container_runtime(program.path)) {
    search_image_folders();
  }
}

bool needs_bridge(const Program& program, const pmi::Launcher& launcher, bool selects_weft) {
  if (launcher.kind == Kind::none) {
    // Only to stay and say so if the container cannot see the provider.
    return selects_weft && is_container_runtime(program.path);
  }
  if (launcher.kind == Kind::slurm_bare || program.protocol == Protocol::slurm_pmi1) {
    return false;
  }
  const bool slurm = launcher.kind == Kind::slurm_pmi2 || launcher.kind == Kind::slurm_pmix;
  return !runs_directly(program, launcher) || (slurm && launcher.size <= max_supervised_ranks);
}

/// The value of --pmi that suits the program.
std::string_view choose_service(const Program& program, const pmi::Launcher& launcher, bool selects_weft) {
  if (!needs_bridge(program, launcher, selects_weft)) {
    return "none";
  }
  if (program.protocol == Protocol::none) {
    return "all";
  }
  return program.protocol == Protocol::pmix ? "pmix" : "pmi1";
}

}  // namespace

int run(const Options& options) {
  reserve_standard_streams();
  raise_to_hard_limit(RLIMIT_NOFILE);
  raise_to_hard_limit(RLIMIT_MEMLOCK);

  const auto launcher = pmi::Launcher::detect();
  const auto program = Program::examine(options.command.front());
  if (!program) {
    replace_with(options.command);
  }
  const bool speaks_for_job = launcher.rank == 0;
  if (options.pmi != "none") {
    if (const auto reason = obstacle(*program, launcher)) {
      if (speaks_for_job) {
        say(*reason);
      } else {
        // A launcher may end the job at the first failure, before the reason has been given.
        std::this_thread::sleep_for(std::chrono::milliseconds(500));
      }
      return EXIT_FAILURE;
    }
    if (launcher.kind == Kind::slurm_bare && program->protocol == Protocol::none && speaks_for_job) {
      say("srun offers no PMI server, so an MPI program would run as separate jobs of one rank; "
          "give srun --mpi=pmi2 or --mpi=pmix, or weft exec --pmi none");
    }
  }

  Bridge bridge{.command = options.command};
  if (!options.keep_provider) {
    select_weft(options.selection, *program, speaks_for_job);
    bridge.library = options.selection.library();
  }
  const auto service = options.pmi == "auto" ? choose_service(*program, launcher, !options.keep_provider)
                                             : std::string_view(options.pmi);
  if (service == "none" || launcher.kind == Kind::slurm_bare) {
    replace_with(options.command);
  }
  bridge.serves_wire = service != "pmix";
  bridge.serves_pmix = service == "pmix" || service == "all";
  run_bridged(bridge, launcher);
}

}  // namespace weft::cli::exec
