#pragma once

#include <vector>

#include "cli/program.hpp"
#include "cli/variables.hpp"

/// weft's own pml and osc for Open MPI. They load only into the build of Open MPI that they were compiled against. A
/// hook checks that inside MPI_Init, and only then puts them in place of the path through libfabric.
namespace weft::cli {

enum class ComponentFit : uint8_t {
  none_installed,
  other_mpi,
  unknown,  ///< The program does not show its MPI, so the hook decides.
  fits,
};

/// Names the build that they are for, or is empty if there are none.
std::string components_build();
ComponentFit component_fit(const Program& program);

/// Has Open MPI find the hook, unless it will already.
std::vector<Setting> hook_path_settings();
/// Tells the hook what to change.
Setting hook_setting();

}  // namespace weft::cli
