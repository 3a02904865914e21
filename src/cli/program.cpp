#include "cli/program.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

#include "cli/libraries.hpp"
#include "cli/mapped_file.hpp"
#include "os/environment.hpp"
#include "os/parse.hpp"

namespace weft::cli {
namespace {

namespace fs = std::filesystem;
using Kind = pmi::Launcher::Kind;
using Runtime = Program::Runtime;
using pmi::Protocol;

std::optional<fs::path> find_executable(const std::string& command) {
  std::error_code ignored;
  if (command.find('/') != std::string::npos) {
    return fs::exists(command, ignored) ? std::optional<fs::path>(command) : std::nullopt;
  }
  const char* const search_path = std::getenv("PATH");
  for (std::string_view rest = search_path != nullptr ? search_path : "/bin:/usr/bin"; !rest.empty();) {
    auto candidate = fs::path(os::take_until(rest, ':')) / command;
    if (is_executable(candidate)) {
      return candidate;
    }
  }
  // mpirun and srun also look in the working folder.
  const auto here = fs::path(".") / command;
  return is_executable(here) ? std::optional(here) : std::nullopt;
}

/// Open MPI may keep its libfabric support in plugins. Empty if its plugin folder is in no usual place.
std::optional<bool> has_open_mpi_plugin(const fs::path& library, const char* plugin) {
  std::error_code ignored;
  for (const char* name : {"openmpi", "openmpi3", "openmpi/lib/openmpi3"}) {
    const auto folder = library.parent_path() / name;
    if (fs::exists(folder / plugin, ignored)) {
      return true;
    }
    if (fs::exists(folder / "mca_pml_cm.so", ignored) || fs::exists(folder / "libompi_dbg_msgq.so", ignored)) {
      return false;
    }
  }
  return std::nullopt;
}

void identify_open_mpi(Program& program, const Libraries& libraries) {
  const auto library = libraries.find("libmpi.so");
  const bool links_libfabric = !program.libfabric.empty();
  program.runtime = libraries.has("libopen-rte.so") ? Runtime::open_mpi_4 : Runtime::open_mpi_5;
  program.runtime_library = library;
  program.protocol = Protocol::pmix;
  program.has_libfabric = links_libfabric ? true : has_open_mpi_plugin(library, "mca_mtl_ofi.so");
  program.open_mpi_release = read_open_mpi_release(library);
  constexpr Release first_with_btl_ofi{4, 1, 0};
  program.lacks_btl_ofi = program.open_mpi_release.value_or(first_with_btl_ofi) < first_with_btl_ofi ||
                          (!links_libfabric && has_open_mpi_plugin(library, "mca_btl_ofi.so") == false);
  program.links_cxx_bindings = libraries.has("libmpi_cxx.so");
}

/// Whether it is an MPI or one of its language bindings, which name every function.
bool is_part_of_mpi(std::string_view library) {
  constexpr std::array prefixes = {"libmpi.", "libmpi_", "libmpich", "libmpicxx.", "libmpifort."};
  return std::any_of(prefixes.begin(), prefixes.end(), [&](const char* prefix) { return library.starts_with(prefix); });
}

/// Whether it runs a program that is among its arguments, with the same libraries and descriptors.
bool is_transparent_tool(const fs::path& file) {
  constexpr std::array tools = {"gdb", "valgrind", "strace", "ltrace", "numactl", "taskset", "nice", "time", "xterm"};
  return std::find(tools.begin(), tools.end(), file.filename().string()) != tools.end();
}

Protocol linked_protocol(const Libraries& libraries) {
  if (libraries.has("libpmi.so") && libraries.has("libslurm")) {
    return Protocol::slurm_pmi1;
  }
  if (libraries.has("libpmi2.so")) {
    return Protocol::pmi2;
  }
  if (libraries.has("libpmix.so")) {
    return Protocol::pmix;
  }
  return libraries.has("libpmi.so") || libraries.has("libpmi_simple.so") ? Protocol::pmi1 : Protocol::none;
}

// MVAPICH's libmpi.so.0 and the library of the standard ABI have names that other MPIs use too.
fs::path find_mpich(const Libraries& libraries) {
  if (auto library = libraries.find(libraries.has("libmpich.so") ? "libmpich.so" : "libmpi.so.12"); !library.empty()) {
    return library;
  }
  const auto library = libraries.find(libraries.has("libmpi_abi.so") ? "libmpi_abi.so" : "libmpi.so");
  return !libraries.has("libopen-pal.so") && MappedFile(library).contains("MPIR_CVAR_") ? library : fs::path();
}

void identify(Program& program, const Libraries& libraries) {
  program.libfabric = libraries.find("libfabric.so");
  program.libpmix = libraries.find("libpmix.so");
  program.protocol = linked_protocol(libraries);
  const bool links_libfabric = !program.libfabric.empty();
  const auto mpich = find_mpich(libraries);

  if (libraries.has("libopen-pal.so") && libraries.has("libmpi.so")) {
    identify_open_mpi(program, libraries);
  } else if (!mpich.empty()) {
    program.runtime = Runtime::mpich;
    program.runtime_library = mpich;
    // Its own client is built in, and so is its own copy of libfabric unless it was told otherwise.
    program.protocol = program.protocol == Protocol::none ? Protocol::pmi1 : program.protocol;
    const MappedFile file(mpich);
    const bool may_be_intel = std::getenv("I_MPI_ROOT") != nullptr || std::getenv("I_MPI_OFI_PROVIDER") != nullptr;
    program.is_intel_mpi = may_be_intel && file.contains("I_MPI_OFI_PROVIDER");
    program.has_libfabric = links_libfabric || file.contains("FI_PROVIDER_PATH") || file.contains("provider_path");
  } else if (libraries.has("libsma.so") && program.protocol != Protocol::none) {
    program.runtime = Runtime::sandia_shmem;
    program.runtime_library = libraries.find("libsma.so");
    program.has_libfabric = links_libfabric;
  } else if (program.protocol != Protocol::none) {
    program.runtime = Runtime::pmi_client;
    program.runtime_library = libraries.find("libpmi");
  }
  for (const auto& [name, path] : libraries.paths()) {
    if (!is_part_of_mpi(name)) {
      program.mpi_callers.push_back(path);
    }
  }
}

}  // namespace

bool is_executable(const fs::path& file) {
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0;
}

std::optional<Program> Program::examine(const std::string& command) {
  const auto path = find_executable(command);
  if (!path) {
    return std::nullopt;
  }
  Program program{.path = *path};
  // $ORIGIN is the folder of the file itself, not of a link to it.
  std::error_code ignored;
  if (const auto file = fs::canonical(*path, ignored); fs::is_regular_file(file, ignored)) {
    const auto library_path = os::from_environment("LD_LIBRARY_PATH");
    const Libraries libraries(file, library_path);
    identify(program, libraries);
    program.load_error = libraries.load_error();
    program.may_differ_by_node =
        program.runtime == Runtime::open_mpi_5 && !library_path.empty() && Libraries(file, "").has("libopen-rte.so");
  }
  return program;
}

std::optional<Program> Program::examine_command(const std::vector<std::string>& words) {
  auto outer = examine(words.front());
  if (!outer || !is_transparent_tool(outer->path)) {
    return outer;
  }
  for (const auto& word : words) {
    const auto file = find_executable(word);
    if (file && is_executable(*file) && !is_transparent_tool(*file)) {
      auto inner = examine(word);
      return inner && inner->runtime != Runtime::unknown ? inner : outer;
    }
  }
  return outer;
}

bool Program::is_python() const {
  std::array<char, 128> start{};
  if (std::error_code ignored; fs::is_regular_file(path, ignored)) {
    std::ifstream(path).getline(start.data(), start.size());
  }
  const std::string_view line = start.data();
  return path.filename().string().starts_with("python") ||
         (line.starts_with("#!") && line.find("python") != std::string_view::npos);
}

std::string_view Program::runtime_name() const {
  constexpr std::array names = {"no known MPI",     "MPICH",       "Open MPI 4 or older", "Open MPI 5 or newer",
                                "Sandia OpenSHMEM", "a PMI client"};
  static_assert(names.size() == static_cast<size_t>(Runtime::pmi_client) + 1);
  return names.at(static_cast<size_t>(runtime));
}

bool runs_directly(const Program& program, const pmi::Launcher& launcher) {
  if (launcher.kind == Kind::none || launcher.kind == Kind::weft) {
    return true;
  }
  if (!launcher.offers(program.protocol) || (launcher.kind == Kind::prrte && program.may_differ_by_node)) {
    return false;
  }
  switch (program.protocol) {
    case Protocol::pmi2:
      // Hydra 5 leaves out of its greeting what Slurm's library insists on.
      return launcher.kind == Kind::slurm_pmi2;
    case Protocol::pmix:
      // Open MPI 4 looks for a PMIx server only under launchers that it knows, and MPICH counts unused hosts.
      return program.runtime == Runtime::open_mpi_4 ? launcher.kind == Kind::orte || launcher.kind == Kind::slurm_pmix
                                                    : program.runtime != Runtime::mpich;
    default:
      return true;
  }
}

std::optional<std::string> obstacle(const Program& program, const pmi::Launcher& launcher) {
  if (program.runtime == Runtime::unknown || runs_directly(program, launcher)) {
    return std::nullopt;
  }
  if (launcher.kind == Kind::slurm_bare) {
    return fmt::format(
        "srun started {} tasks with no PMI server, so {} ({}) would run as that many separate jobs of one rank; "
        "give srun --mpi=pmi2 or --mpi=pmix",
        launcher.size.value_or(0), program.path.string(), program.runtime_name());
  }
  if (program.protocol == Protocol::slurm_pmi1) {
    return fmt::format(
        "{} links Slurm's libpmi, which talks only to srun and cannot be bridged to {}; use srun, or link libpmi2",
        program.path.string(), launcher.name());
  }
  return std::nullopt;
}

}  // namespace weft::cli
