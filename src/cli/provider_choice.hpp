#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/program.hpp"

/// The variables by which a user names providers: libfabric's, and those that each MPI and OpenSHMEM adds.
namespace weft::cli {

/// The variables from which MPICH reads one of its settings, such as CH4_NETMOD.
std::vector<std::string> mpich_variables(const std::string& setting);

/// Those from which Open MPI reads its list of providers. `kind` is "include" or "exclude".
std::vector<std::string> open_mpi_provider_variables(const std::string& kind);

/// Whether the user's FI_PROVIDER, if there is one, lets libfabric offer `provider`.
bool user_admits(std::string_view provider);

/// The variable that has the program's runtime choose another provider, or empty. For an unknown runtime, any
/// runtime's counts. Such a job must get none of weft's settings, which would leave it no provider at all.
std::string find_provider_choice(const Program& program, std::string_view provider);

}  // namespace weft::cli
