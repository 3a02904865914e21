#include <fmt/core.h>

#include <array>
#include <cstdlib>

#include "cli/detours.hpp"
#include "cli/doctor/checks.hpp"
#include "cli/installation.hpp"
#include "cli/libfabric.hpp"
#include "cli/message.hpp"
#include "cli/open_mpi.hpp"
#include "cli/provider_choice.hpp"

namespace weft::cli::doctor {
namespace {

namespace fs = std::filesystem;
using Kind = pmi::Launcher::Kind;
using Runtime = Program::Runtime;
using pmi::Protocol;

/// `file` as a word of a command: its bare name if the shell would find it by that.
std::string command_word(const fs::path& file) {
  const auto found = Program::examine(file.filename());
  std::error_code ignored;
  return shell_word((found && fs::equivalent(found->path, file, ignored) ? file.filename() : file).string());
}

/// Any launcher will do, through `weft exec`. The one that came with the program's MPI needs no bridge.
std::string suggest_launcher(const std::optional<Program>& program) {
  if (std::getenv("SLURM_JOB_ID") != nullptr || (program && program->protocol == Protocol::slurm_pmi1)) {
    return "srun --mpi=pmi2";
  }
  if (program && !program->runtime_library.empty()) {
    const auto own = (program->runtime_library.parent_path() / "../bin/mpiexec").lexically_normal();
    if (std::error_code ignored; fs::exists(own, ignored)) {
      return command_word(own);
    }
  }
  for (const char* name : {"mpiexec", "mpirun", "prterun"}) {
    if (Program::examine(name)) {
      return name;
    }
  }
  return Program::examine("srun") ? "srun --mpi=pmi2" : "mpiexec";
}

std::string launcher_words(const std::optional<Program>& program, const pmi::Launcher& launcher) {
  if (program && program->protocol == Protocol::slurm_pmi1) {
    return suggest_launcher(program);
  }
  switch (launcher.kind) {
    case Kind::hydra:
      return "mpiexec.hydra";
    case Kind::orte:
      return "mpirun";
    case Kind::prrte:
      return "prterun";
    case Kind::slurm_pmix:
      return "srun --mpi=pmix";
    case Kind::slurm_pmi2:
    case Kind::slurm_bare:
      return "srun --mpi=pmi2";
    default:
      return suggest_launcher(program);
  }
}

void check_match(Survey& survey, const Program& program, const pmi::Launcher& launcher) {
  if (program.runtime == Runtime::unknown || runs_directly(program, launcher)) {
    return;
  }
  const bool same_protocol = launcher.offers(program.protocol);
  const bool may_work = same_protocol && program.runtime != Runtime::open_mpi_4;
  const char* fix = "Put weft exec before the program, as in the launch line above: it bridges the two.";
  if (obstacle(program, launcher)) {
    fix = launcher.kind == Kind::slurm_bare ? "Give srun --mpi=pmi2 and put weft exec before the program."
                                            : "Start it with srun, or link it with libpmi2.";
  }
  survey.findings.push_back(
      {may_work ? Severity::warning : Severity::fault, "launcher-mismatch",
       fmt::format("{} ({}) speaks {}, and {} offers {}{}. Started directly, it {} abort, hang or run as separate jobs "
                   "of one rank.",
                   program.path.string(), program.runtime_name(), name(program.protocol), launcher.name(),
                   launcher.protocol_names(), same_protocol ? ", but not in the way that it expects" : "",
                   may_work ? "may" : "would"),
       fix});
}

void check_steering(Survey& survey, const Program& program, const Hazards& hazards) {
  for (const auto& detour : find_detours(program, hazards, "weft")) {
    survey.findings.push_back(
        {Severity::warning, "mpi-steered-away",
         fmt::format("{}={} keeps {} away from weft.", detour.variable, detour.value, detour.runtime_name),
         fmt::format("Unset {}, and leave the choice to weft exec.", detour.variable)});
  }
}

void check_open_mpi_path(Survey& survey, const Program& program, const Hazards& hazards) {
  if ((!program.is_open_mpi() && program.runtime != Runtime::unknown) || program.has_libfabric == false) {
    return;
  }
  const OpenMpiPath path(hazards);
  survey.program.ports_per_rank = path.endpoints_per_rank();
  survey.program.open_mpi_path = find_provider_choice(program, "weft").empty()
                                     ? path.describe()
                                     : "off weft, because you have chosen another provider";
  if (const auto obstacle = path.obstacle(); !obstacle.empty()) {
    survey.findings.push_back(
        {Severity::warning, "mpi-kept-off",
         fmt::format("weft exec keeps the messages of {} off weft: {}.", program.path.string(), obstacle),
         "Use Open MPI 5.0.11 or later, or MPICH."});
  }
  if (path.is_risky()) {
    survey.findings.push_back({Severity::warning, "mpi-faulty-path", OpenMpiPath::describe_risk() + ".",
                               "Unset OMPI_MCA_pml, and leave the choice to weft exec."});
  }
}

}  // namespace

void check_launcher(Survey& survey, const pmi::Launcher& launcher) {
  if (launcher.kind == Kind::slurm_bare) {
    survey.findings.push_back(
        {Severity::fault, "no-pmi-server",
         fmt::format("srun started {} tasks with no PMI server, so they cannot find each other: each would be a job of "
                     "one rank. Only task 0 was examined.",
                     launcher.size.value_or(0)),
         "Give srun --mpi=pmi2 or --mpi=pmix, or set MpiDefault in slurm.conf."});
  }
}

std::optional<Program> check_program(Survey& survey, const std::string& command, const pmi::Launcher& launcher) {
  auto program = Program::examine(command);
  if (!program || !is_executable(program->path)) {
    survey.findings.push_back({Severity::fault, "program-missing",
                               fmt::format("There is no executable file {}.", command),
                               "Give its path (./NAME in this folder), on a file system that every node has."});
    return std::nullopt;
  }
  const auto path = program->path.string();
  const char* const support = !program->has_libfabric ? "unknown" : *program->has_libfabric ? "yes" : "no";
  survey.program = {path, "unknown", "unknown", support};
  if (program->runtime != Runtime::unknown) {
    survey.program.runtime = program->runtime_name();
    survey.program.protocol = name(program->protocol);
  }

  if (!program->load_error.empty()) {
    survey.findings.push_back({Severity::fault, "program-unloadable",
                               fmt::format("{} cannot start: {}.", path, program->load_error),
                               "Load the module of its MPI, or add that library's folder to LD_LIBRARY_PATH."});
  }
  if (program->has_libfabric == false) {
    survey.findings.push_back(
        {Severity::warning, "no-libfabric-support",
         fmt::format("{} uses {} ({}), which was built without libfabric, so weft will carry nothing.", path,
                     program->runtime_name(), program->runtime_library.string()),
         "Use an MPI with libfabric (MPICH --with-device=ch4:ofi, Open MPI --with-ofi). Until then, weft exec "
         "--keep-provider still joins it to any launcher."});
  }
  check_match(survey, *program, launcher);
  const auto hazards = Hazards::of(*program, launcher);
  check_steering(survey, *program, hazards);
  check_open_mpi_path(survey, *program, hazards);
  return program;
}

std::string libfabric_of(const std::optional<Program>& program) {
  if (program && !program->libfabric.empty()) {
    return program->libfabric;
  }
  // Open MPI links it from a plugin, which looks first in its own prefix.
  if (program && !program->runtime_library.empty()) {
    const auto beside = program->runtime_library.parent_path() / Libfabric::soname;
    if (std::error_code ignored; fs::exists(beside, ignored)) {
      return beside;
    }
  }
  return Libfabric::soname;
}

std::string launch_line(const std::optional<Program>& program, std::span<const std::string> arguments,
                        const pmi::Launcher& launcher, size_t ranks) {
  std::string command = "PROGRAM";
  if (program) {
    command =
        shell_word(program->path.string().starts_with('-') ? "./" + program->path.string() : program->path.string());
  }
  for (const auto& argument : arguments) {
    command.append(" ").append(shell_word(argument));
  }
  return fmt::format("{} -n {} {} exec {}{}", launcher_words(program, launcher), ranks, command_word(own_executable()),
                     program && program->has_libfabric == false ? "--keep-provider " : "", command);
}

}  // namespace weft::cli::doctor
