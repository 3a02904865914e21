#include "cli/exec/exec.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "cli/detours.hpp"
#include "cli/exec/bridge.hpp"
#include "cli/exec/container.hpp"
#include "cli/exec/ptracer.hpp"
#include "cli/exec/relayed.hpp"
#include "cli/exec/reported.hpp"
#include "cli/exec/spawn.hpp"
#include "cli/exec/supervisor.hpp"
#include "cli/exec/watchdog.hpp"
#include "cli/exec/wrapped.hpp"
#include "cli/limits.hpp"
#include "cli/message.hpp"
#include "cli/program.hpp"
#include "ompi/hook/orders.hpp"
#include "os/environment.hpp"
#include "os/error.hpp"
#include "pmi/job.hpp"
#include "runtime/setting_values.hpp"
#include "runtime/site_file.hpp"

namespace weft::cli::exec {
namespace {

using Kind = pmi::Launcher::Kind;
using pmi::Protocol;

// Slurm lets a job wait for ever for a rank that has died, so a bridge stays in between even where none is needed.
// Its exchanges grow with the square of the ranks, so larger jobs get a watchdog, which exchanges nothing.
constexpr int max_bridged_ranks = 512;

constexpr std::string_view on_demand = "on demand";

// A socket that took the number of a closed standard stream would become the program's input or output.
// The program still finds the stream closed.
void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) {
      open("/dev/null", O_RDWR | O_CLOEXEC);
    }
  }
}

void apply_for(const Program& program, const std::vector<Setting>& settings) {
  apply_settings(settings);
  if (program.is_open_mpi() || program.runtime == Program::Runtime::unknown) {
    pass_on_to_spawned(settings);
  }
}

// That takes time, so it is done only when a variable of some MPI's might lead the job away from weft.
void look_inside_wrapper(const Options& options, Program& program, const Bridge& bridge) {
  if (program.runtime != Program::Runtime::unknown ||
      find_detours(program, bridge.hazards, options.selection.provider()).empty()) {
    return;
  }
  const auto& found = bridge.programs.get();
  const auto is_alike = [&](const Program& one) { return one.runtime_library == found.front().runtime_library; };
  if (!found.empty() && std::all_of(found.begin(), found.end(), is_alike)) {
    program.wrapped = std::make_shared<Program>(found.front());
  }
}

void offer_weft(const Selection& selection, const Program& program) {
  if (!find_provider_choice(program, selection.provider()).empty()) {
    return;
  }
  apply_for(program, libfabric_settings(selection));
  if (is_container_runtime(program.path)) {
    search_image_folders();
  }
}

void steer_runtime(const Selection& selection, const Program& program, const Hazards& hazards, bool speaks_for_job) {
  // A process that Open MPI has spawned must keep the path that it has inherited from its parent.
  if (std::getenv("OMPI_PARENT_PORT") != nullptr && std::getenv(ompi::hook::record_variable) != nullptr) {
    return;
  }
  if (speaks_for_job) {
    warn_of_detours(program, hazards, selection.provider());
  }
  apply_for(program, runtime_settings(selection, program, hazards));
}

bool has_provider_settings() try {
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (const std::string_view text = *variable; text.starts_with("FI_WEFT_") && !text.starts_with("FI_WEFT_REPORT=")) {
      return true;
    }
  }
  return !runtime::read_site_file().empty();
} catch (const os::Error&) {
  return true;
}

bool wants_cross_memory() try {
  const std::string value = runtime::setting_value("FI_WEFT_CROSS_MEMORY");
  return value.empty() || runtime::parse_switch(value);
} catch (const os::Error&) {
  return false;  // The provider says what is wrong with the value.
}

bool is_slurm(const pmi::Launcher& launcher) {
  return launcher.kind == Kind::slurm_pmi2 || launcher.kind == Kind::slurm_pmix;
}

bool needs_bridge(const Program& program, const pmi::Launcher& launcher, bool selects_weft) {
  if (launcher.kind == Kind::none) {
    // Only to stay and say so if the container cannot see the provider.
    return selects_weft && is_container_runtime(program.path);
  }
  if (std::getenv(pmi::joined_variable) != nullptr) {
    return true;
  }
  if (launcher.kind == Kind::slurm_bare || launcher.is_spawned_by_wire || program.protocol == Protocol::slurm_pmi1) {
    return false;
  }
  // With Hydra's -pmi-port there is no socket to relay.
  const bool spawns_by_port =
      selects_weft && launcher.kind == Kind::hydra && std::getenv("PMI_FD") == nullptr && may_spawn(program);
  return !runs_directly(program, launcher) || spawns_by_port ||
         (is_slurm(launcher) && launcher.size <= max_bridged_ranks);
}

// Open MPI's launchers offer much that no bridge can, and they end a job whose rank has died. So a program that does
// not show its MPI is left to them if it turns out to speak PMIx.
std::string_view choose_for_wrapper(const Bridge& bridge, const pmi::Launcher& launcher) {
  if (launcher.kind != Kind::orte && launcher.kind != Kind::prrte) {
    return "all";
  }
  const auto& wrapped = bridge.programs.get();
  const auto is_native = [&](const Program& program) { return runs_directly(program, launcher); };
  if (!launcher.size) {
    // Plain prterun leaves the size out of the environment, where a PMI-1 client must find it as it starts.
    return !wrapped.empty() && std::all_of(wrapped.begin(), wrapped.end(), is_native) ? "none" : "all";
  }
  // A bridge that is there from the start notices a rank that never starts its program. It also keeps prterun's
  // libraries from Open MPI 4, which speaks PMIx too.
  return !wrapped.empty() && std::none_of(wrapped.begin(), wrapped.end(), is_native) ? "all" : on_demand;
}

/// The value of --pmi that suits the program, or `on_demand`.
std::string_view choose_service(const Options& options, const Program& program, const Bridge& bridge,
                                const pmi::Launcher& launcher) {
  if (!needs_bridge(program, launcher, !options.keep_provider)) {
    return "none";
  }
  if (program.protocol == Protocol::none) {
    return choose_for_wrapper(bridge, launcher);
  }
  return program.protocol == Protocol::pmix ? "pmix" : "pmi1";
}

[[noreturn]] void run_unbridged(const Options& options, const Bridge& bridge, const Program& program,
                                const pmi::Launcher& launcher) {
  // A wrong setting fails MPI_Init, for which Hydra does not end the other nodes' ranks. A relay has it do so.
  const bool has_settings = has_provider_settings();
  if (bridge.configure) {
    bridge.configure(bridge.hazards);
  }
  if (options.pmi == "auto" && is_slurm(launcher) && launcher.size > max_bridged_ranks) {
    run_with_watchdog(options.command, launcher, bridge.relay);
  }
  const bool has_wire_socket = launcher.offers(Protocol::pmi1) && std::getenv("PMI_FD") != nullptr;
  if (options.pmi == "auto" && !options.keep_provider && has_wire_socket && launcher.kind != Kind::weft &&
      (has_settings || may_spawn(program))) {
    Supervisor supervisor(launcher);
    run_relayed(supervisor, options.command, bridge.relay).ending.imitate();
  }
  replace_with(options.command);
}

}  // namespace

int run(const Options& options) {
  reserve_standard_streams();
  raise_to_hard_limit(RLIMIT_NOFILE);
  raise_to_hard_limit(RLIMIT_MEMLOCK);

  const auto launcher = pmi::Launcher::detect();
  auto program = Program::examine_command(options.command);
  if (!program) {
    replace_with(options.command);
  }
  if (options.report) {
    run_reported(options, launcher);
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

  Bridge bridge{.is_optional = options.pmi == "auto" && launcher.kind == Kind::hydra &&
                               std::getenv("PMI_FD") != nullptr && program->protocol == Protocol::none,
                .command = options.command,
                .programs = std::async(std::launch::deferred, find_parallel_programs, *program, options.command),
                .relay = {launcher.kind},
                .hazards = Hazards::of(*program, launcher)};
  if (!options.keep_provider) {
    if (wants_cross_memory()) {
      choose_ptracer();
    }
    look_inside_wrapper(options, *program, bridge);
    offer_weft(options.selection, *program);
    bridge.library = options.selection.library();
    bridge.relay.spawn_prefix = spawn_prefix(options.selection);
    bridge.configure = [&](const Hazards& hazards) {
      steer_runtime(options.selection, *program, hazards, speaks_for_job);
    };
  }
  const auto service =
      options.pmi == "auto" ? choose_service(options, *program, bridge, launcher) : std::string_view(options.pmi);
  if (service == on_demand) {
    run_bridged_on_demand(bridge, launcher);
  }
  if (service == "none" || launcher.kind == Kind::slurm_bare) {
    run_unbridged(options, bridge, *program, launcher);
  }
  bridge.serves_wire = service != "pmix";
  bridge.serves_pmix = service == "pmix" || service == "all";
  run_bridged(bridge, launcher);
}

}  // namespace weft::cli::exec
