#pragma once

// A launcher starts spawned processes with its own environment, and not through `weft exec`. These put them on weft.

#include <string>
#include <vector>

#include "cli/program.hpp"
#include "cli/settings.hpp"

namespace weft::cli::exec {

/// Whether the program calls MPI_Comm_spawn, or does not show what it calls.
bool may_spawn(const Program& program);

/// The words that start a spawned command as this one was started.
std::vector<std::string> spawn_prefix(const Selection& selection);

/// Open MPI gives its children only the variables named OMPI_MCA_*. This copies those of libfabric and weft among
/// `settings` to such names, from which the hook puts them back inside a child's MPI_Init.
void pass_on_to_spawned(const std::vector<Setting>& settings);

}  // namespace weft::cli::exec
