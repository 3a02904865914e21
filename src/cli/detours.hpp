#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/program.hpp"

namespace weft::cli {

/// A variable of the user's, which `weft exec` leaves alone although it leads an MPI or OpenSHMEM away from weft.
struct Detour {
  std::string variable;
  std::string value;
  std::string_view runtime_name;
};

/// The detours that `runtime` would take around `provider`; for an unknown runtime, those that any would.
std::vector<Detour> find_detours(Program::Runtime runtime, std::string_view provider);

/// Tells the user of each. A site's module files set such variables, so the user may know of none.
void warn_of_detours(Program::Runtime runtime, std::string_view provider);

}  // namespace weft::cli
