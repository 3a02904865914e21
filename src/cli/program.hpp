#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/release.hpp"
#include "pmi/launcher.hpp"

namespace weft::cli {

/// What a program's file and libraries tell of its MPI.
struct Program {
  enum class Runtime : uint8_t {
    unknown,  ///< A script, an interpreter, a container runtime, a static executable, or no parallel program at all.
    mpich,
    open_mpi_4,  ///< Or older.
    open_mpi_5,  ///< Or newer.
    sandia_shmem,
    pmi_client,  ///< Links a PMI library, and no MPI that is known here.
  };

  std::filesystem::path path;
  Runtime runtime = Runtime::unknown;
  /// `none` when the runtime is unknown: the program may still speak any.
  pmi::Protocol protocol = pmi::Protocol::none;
  /// Whether the runtime can use libfabric; empty when that cannot be told.
  std::optional<bool> has_libfabric;
  /// The library that `runtime` was told from.
  std::filesystem::path runtime_library;
  /// Empty unless the runtime is an Open MPI whose release can be told.
  std::optional<Release> open_mpi_release;
  /// Whether it is an Open MPI that is known to have no btl ofi.
  bool lacks_btl_ofi = false;
  /// Whether it links Open MPI's C++ bindings.
  bool links_cxx_bindings = false;
  /// The libraries that may call MPI on its behalf.
  std::vector<std::filesystem::path> mpi_callers;
  /// Whether it would load Open MPI 4 but for LD_LIBRARY_PATH, which prterun sets on some nodes only.
  bool may_differ_by_node = false;
  /// The libfabric that the program links, if it does so itself or through its runtime.
  std::filesystem::path libfabric;
  /// Likewise its libpmix.
  std::filesystem::path libpmix;
  /// Whether its MPICH is Intel's. That is looked for only if one of Intel MPI's variables is set.
  bool is_intel_mpi = false;
  /// For a script or an interpreter: the parallel program that it runs, if that has been looked for and found.
  std::shared_ptr<const Program> wrapped;
  /// The dynamic loader's words, if a library or a symbol version that the program needs is missing.
  std::string load_error;

  /// Finds `command` as a launcher would and examines it, without running it. Empty if there is no such file.
  static std::optional<Program> examine(const std::string& command);
  /// Likewise for a command with its arguments. Behind a debugger or a tool such as numactl, it finds the MPI program.
  static std::optional<Program> examine_command(const std::vector<std::string>& words);

  const Program& innermost() const { return wrapped ? *wrapped : *this; }
  bool is_open_mpi() const { return runtime == Runtime::open_mpi_4 || runtime == Runtime::open_mpi_5; }
  /// Whether it is a Python interpreter, or a script for one.
  bool is_python() const;
  /// For people: "MPICH", "Open MPI 5 or newer".
  std::string_view runtime_name() const;
};

bool is_executable(const std::filesystem::path& file);

/// Whether the program is known to form one job under the launcher with no bridge between them.
bool runs_directly(const Program& program, const pmi::Launcher& launcher);

/// Why not even `weft exec` can make one job of the program under the launcher, with the fix. Empty if it can.
std::optional<std::string> obstacle(const Program& program, const pmi::Launcher& launcher);

}  // namespace weft::cli
