#include "cli/program.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <map>

#include "os/descriptor.hpp"
#include "pmi/text.hpp"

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
    auto candidate = fs::path(pmi::take_until(rest, ':')) / command;
    if (fs::is_regular_file(candidate, ignored) && access(candidate.c_str(), X_OK) == 0) {
      return candidate;
    }
  }
  return std::nullopt;
}

/// What the system's dynamic loader says it would load. Unlike ldd, --list hands control to nothing in the file.
std::string list_libraries(const fs::path& file, const std::string& library_path) {
  Dl_info loader{};
  std::array<int, 2> ends{};
  if (dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &loader) == 0 || pipe2(ends.data(), O_CLOEXEC) != 0) {
    return {};
  }
  const os::Descriptor reading(ends[0]);
  os::Descriptor writing(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, writing.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, writing.get(), STDERR_FILENO);
  std::array<const char*, 6> words = {loader.dli_fname, "--library-path", library_path.c_str(),
                                      "--list",         file.c_str(),     nullptr};
  pid_t child = 0;
  const int failure = posix_spawn(&child, words[0], &actions, nullptr, const_cast<char**>(words.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  writing.close();

  std::string listing;
  std::array<char, 4096> buffer;
  for (ssize_t count = 0; (count = read(reading.get(), buffer.data(), buffer.size())) > 0;) {
    listing.append(buffer.data(), static_cast<size_t>(count));
  }
  if (failure == 0) {
    waitpid(child, nullptr, 0);
  }
  return listing;
}

// The loader also complains of a script or a static file, which are no fault.
std::string find_load_error(std::string_view listing, const fs::path& file) {
  const auto speaker = file.string() + ": ";
  while (!listing.empty()) {
    auto line = pmi::take_until(listing, '\n');
    if (line.find("cannot open shared object file: No such") != std::string_view::npos ||
        line.find("not found (required by") != std::string_view::npos) {
      return std::string(line.substr(line.starts_with(speaker) ? speaker.size() : 0));
    }
  }
  return {};
}

class Libraries {
 public:
  /// Reads lines like "\tlibmpi.so.40 => /lib/libmpi.so.40 (0x7f0000000000)".
  explicit Libraries(std::string_view listing) {
    constexpr std::string_view arrow = " => ";
    while (!listing.empty()) {
      const auto line = pmi::take_until(listing, '\n');
      if (const size_t at = line.find(arrow); at != std::string_view::npos) {
        const auto path = line.substr(at + arrow.size());
        paths_.emplace(line.substr(1, at - 1), path.substr(0, path.rfind(" (0x")));
      }
    }
  }

  /// The path of a library whose name begins so, or an empty one.
  fs::path find(const std::string& prefix) const {
    const auto next = paths_.lower_bound(prefix);
    return next != paths_.end() && next->first.starts_with(prefix) ? next->second : fs::path();
  }
  bool has(const std::string& prefix) const { return !find(prefix).empty(); }

 private:
  std::map<std::string, fs::path> paths_;
};

bool file_contains(const fs::path& file, std::string_view text) {
  std::error_code unreadable;
  const auto size = fs::file_size(file, unreadable);
  const os::Descriptor opened(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  void* const bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, opened.get(), 0);
  if (bytes == MAP_FAILED) {
    return false;
  }
  const bool found = memmem(bytes, size, text.data(), text.size()) != nullptr;
  munmap(bytes, size);
  return found;
}

/// Open MPI may keep its libfabric support in a plugin. Empty if its plugin folder is in no usual place.
std::optional<bool> has_open_mpi_plugin(const fs::path& library) {
  std::error_code ignored;
  for (const char* name : {"openmpi", "openmpi3", "openmpi/lib/openmpi3"}) {
    const auto folder = library.parent_path() / name;
    if (fs::exists(folder / "mca_mtl_ofi.so", ignored)) {
      return true;
    }
    if (fs::exists(folder / "mca_pml_cm.so", ignored) || fs::exists(folder / "libompi_dbg_msgq.so", ignored)) {
      return false;
    }
  }
  return std::nullopt;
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

void identify(Program& program, const Libraries& libraries) {
  program.libfabric = libraries.find("libfabric.so");
  program.protocol = linked_protocol(libraries);
  const bool links_libfabric = !program.libfabric.empty();
  const auto mpich = libraries.find(libraries.has("libmpich.so") ? "libmpich.so" : "libmpi.so.12");

  if (libraries.has("libopen-pal.so") && libraries.has("libmpi.so")) {
    program.runtime = libraries.has("libopen-rte.so") ? Runtime::open_mpi_4 : Runtime::open_mpi_5;
    program.runtime_library = libraries.find("libmpi.so");
    program.protocol = Protocol::pmix;
    program.has_libfabric = links_libfabric ? true : has_open_mpi_plugin(program.runtime_library);
  } else if (!mpich.empty()) {
    program.runtime = Runtime::mpich;
    program.runtime_library = mpich;
    // Its own client is built in, and so is its own copy of libfabric unless it was told otherwise.
    program.protocol = program.protocol == Protocol::none ? Protocol::pmi1 : program.protocol;
    program.has_libfabric =
        links_libfabric || file_contains(mpich, "FI_PROVIDER_PATH") || file_contains(mpich, "provider_path");
  } else if (libraries.has("libsma.so") && program.protocol != Protocol::none) {
    program.runtime = Runtime::sandia_shmem;
    program.runtime_library = libraries.find("libsma.so");
    program.has_libfabric = links_libfabric;
  } else if (program.protocol != Protocol::none) {
    program.runtime = Runtime::pmi_client;
    program.runtime_library = libraries.find("libpmi");
  }
}

}  // namespace

std::optional<Program> Program::examine(const std::string& command) {
  const auto path = find_executable(command);
  if (!path) {
    return std::nullopt;
  }
  Program program{.path = *path};
  // $ORIGIN is the folder of the file itself, not of a link to it.
  std::error_code ignored;
  if (const auto file = fs::canonical(*path, ignored); fs::is_regular_file(file, ignored)) {
    const auto library_path = pmi::from_environment("LD_LIBRARY_PATH");
    const auto listing = list_libraries(file, library_path);
    identify(program, Libraries(listing));
    program.load_error = find_load_error(listing, file);
    program.may_differ_by_node = program.runtime == Runtime::open_mpi_5 && !library_path.empty() &&
                                 Libraries(list_libraries(file, "")).has("libopen-rte.so");
  }
  return program;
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
