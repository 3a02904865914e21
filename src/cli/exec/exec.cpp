#include "cli/exec/exec.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "cli/detours.hpp"
#include "cli/exec/bridge.hpp"
#include "cli/exec/container.hpp"
#include "cli/exec/supervisor.hpp"
#include "cli/exec/watchdog.hpp"
#include "cli/limits.hpp"
#include "cli/message.hpp"
#include "cli/open_mpi.hpp"
#include "cli/program.hpp"

namespace weft::cli::exec {
namespace {

using Kind = pmi::Launcher::Kind;
using pmi::Protocol;

// Slurm lets a job wait for ever for a rank that has died, so a bridge stays in between even where none is needed.
// Its exchanges grow with the square of the ranks, so larger jobs get a watchdog, which exchanges nothing.
constexpr int max_bridged_ranks = 512;

// A socket that took the number of a closed standard stream would become the program's input or output.
// The program still finds the stream closed.
void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) {
      open("/dev/null", O_RDWR | O_CLOEXEC);
    }
  }
}

void offer_weft(const Selection& selection, const Program& program) {
  apply_settings(libfabric_settings(selection));
  if (is_container_runtime(program.path)) {
    search_image_folders();
  }
}

void steer_runtime(const Selection& selection, const Program& program, const Hazards& hazards, bool speaks_for_job) {
  if (speaks_for_job) {
    warn_of_detours(program, hazards, selection.provider());
  }
  apply_settings(runtime_settings(selection, program, hazards));
}

bool is_slurm(const pmi::Launcher& launcher) {
  return launcher.kind == Kind::slurm_pmi2 || launcher.kind == Kind::slurm_pmix;
}

bool needs_bridge(const Program& program, const pmi::Launcher& launcher, bool selects_weft) {
  if (launcher.kind == Kind::none) {
    // Only to stay and say so if the container cannot see the provider.
    return selects_weft && is_container_runtime(program.path);
  }
  if (launcher.kind == Kind::slurm_bare || program.protocol == Protocol::slurm_pmi1) {
    return false;
  }
  return !runs_directly(program, launcher) || (is_slurm(launcher) && launcher.size <= max_bridged_ranks);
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
  const auto program = Program::examine_command(options.command);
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

  Bridge bridge{.command = options.command, .hazards = Hazards::of(*program, launcher)};
  if (inherits_ob1()) {
    // The launcher gives its own environment to the processes that the program spawns, and they must use the same pml.
    bridge.hazards.set(Hazards::faulty_cm, true);
  }
  if (!options.keep_provider) {
    offer_weft(options.selection, *program);
    bridge.library = options.selection.library();
    bridge.configure = [&](const Hazards& hazards) {
      steer_runtime(options.selection, *program, hazards, speaks_for_job);
    };
  }
  const auto service = options.pmi == "auto" ? choose_service(*program, launcher, !options.keep_provider)
                                             : std::string_view(options.pmi);
  if (service == "none" || launcher.kind == Kind::slurm_bare) {
    if (bridge.configure) {
      bridge.configure(bridge.hazards);
    }
    if (options.pmi == "auto" && is_slurm(launcher) && launcher.size > max_bridged_ranks) {
      run_with_watchdog(options.command, launcher);
    }
    replace_with(options.command);
  }
  bridge.serves_wire = service != "pmix";
  bridge.serves_pmix = service == "pmix" || service == "all";
  run_bridged(bridge, launcher);
}

}  // namespace weft::cli::exec
