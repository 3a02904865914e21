#pragma once

#include <string>
#include <vector>

#include "cli/program.hpp"

namespace weft::cli::exec {

/// The parallel programs that the command's words or its scripts name, or else the mpi4py of a Python that they name.
std::vector<Program> find_wrapped_programs(const std::vector<std::string>& command);

}  // namespace weft::cli::exec
