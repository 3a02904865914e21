#pragma once

#include <string>
#include <vector>

#include "cli/program.hpp"

namespace weft::cli::exec {

/// The MPI and PMI programs that a command runs, whose own file is `outer`. For a wrapper they are those that its words
/// or its scripts name, or else the mpi4py of a Python that they name. A bare client of libpmix does not count.
std::vector<Program> find_parallel_programs(const Program& outer, const std::vector<std::string>& command);

}  // namespace weft::cli::exec
