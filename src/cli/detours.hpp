#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/hazards.hpp"
#include "cli/program.hpp"

namespace weft::cli {

/// A variable of the user's, which `weft exec` leaves alone although it leads an MPI or OpenSHMEM away from weft.
struct Detour {
  std::string variable;
  std::string value;
  std::string_view runtime_name;
};

/// The detours that the program's runtime would take around `provider`; for an unknown runtime, those that any would.
std::vector<Detour> find_detours(const Program& program, const Hazards& hazards, std::string_view provider);

/// Tells the user of whatever keeps the program off weft, or on a faulty path to it. A site's module files set such
/// variables, so the user may know of none.
void warn_of_detours(const Program& program, const Hazards& hazards, std::string_view provider);

}  // namespace weft::cli
