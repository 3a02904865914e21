#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "cli/hazards.hpp"
#include "pmi/launcher.hpp"

namespace weft::cli::exec {

struct Bridge {
  bool serves_wire = false;
  bool serves_pmix = false;
  /// The provider that the program is meant to load, or empty.
  std::filesystem::path library;
  std::vector<std::string> command;
  Hazards hazards;
  /// Makes the program's settings from the hazards of all ranks, once they have met. May be empty.
  std::function<void(const Hazards&)> configure;
};

/// Joins the launcher's job, serves it to the command, and ends as the command did.
[[noreturn]] void run_bridged(const Bridge& bridge, const pmi::Launcher& launcher);

}  // namespace weft::cli::exec
