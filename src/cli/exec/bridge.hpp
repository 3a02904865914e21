#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "pmi/launcher.hpp"

namespace weft::cli::exec {

struct Bridge {
  bool serves_wire = false;
  bool serves_pmix = false;
  /// The provider that the program is meant to load, or empty.
  std::filesystem::path library;
  std::vector<std::string> command;
};

/// Joins the launcher's job, serves it to the command, and ends as the command did.
[[noreturn]] void run_bridged(const Bridge& bridge, const pmi::Launcher& launcher);

}  // namespace weft::cli::exec
