// An Open MPI component that gives a spawned process its parent's settings for libfabric; see spawn.hpp. It must load
// into any release, and be built where there is none, so it uses no header or library of Open MPI's.

#include "cli/exec/spawn_hook.hpp"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string_view>

namespace {

constexpr int not_available = -16;  // Open MPI unloads a component that answers so, without a word.

// Open MPI opens its hooks before any component that uses libfabric.
int restore_parents_settings() {
  using weft::cli::exec::bequest_prefix;
  const bool is_spawned = std::getenv("OMPI_PARENT_PORT") != nullptr;
  for (size_t index = 0; is_spawned && environ[index] != nullptr; ++index) {
    if (std::string_view(environ[index]).starts_with(bequest_prefix)) {
      putenv(environ[index] + bequest_prefix.size());
    }
  }
  return not_available;
}

}  // namespace

/// A hook as version 2.1.0 of Open MPI's component architecture lays it out.
struct OpenMpiHook {
  using Version = std::array<int, 3>;

  Version architecture_version{2, 1, 0};
  std::array<char, 16> project{"ompi"};
  Version project_version{};
  std::array<char, 32> framework{"hook"};
  Version framework_version{1, 0, 0};
  std::array<char, 64> name{"weftspawn"};
  Version version{};
  int (*open)() = restore_parents_settings;
  std::array<void*, 64> unused_functions_and_flags{};
};

extern "C" [[gnu::visibility("default")]] constinit const OpenMpiHook mca_hook_weftspawn_component{};
