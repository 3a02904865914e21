#pragma once

#include <filesystem>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "cli/hazards.hpp"
#include "cli/program.hpp"
#include "pmi/launcher.hpp"
#include "pmi/relay.hpp"

namespace weft::cli::exec {

struct Bridge {
  bool serves_wire = false;
  bool serves_pmix = false;
  /// Whether the program may speak PMI-1, and so can be left to Hydra if other ranks turn out not to be bridged.
  bool is_optional = false;
  /// The provider that the program is meant to load, or empty.
  std::filesystem::path library;
  std::vector<std::string> command;
  /// The parallel programs that the command runs, as far as they can be found. They are looked for at first need.
  std::shared_future<std::vector<Program>> programs;
  pmi::Relay relay;
  Hazards hazards;
  /// Makes the program's settings from the hazards of all ranks, once they have met. May be empty.
  std::function<void(const Hazards&)> configure;
};

/// Joins the launcher's job, serves it to the command, and ends as the command did.
[[noreturn]] void run_bridged(const Bridge& bridge, const pmi::Launcher& launcher);

/// Leaves a PMIx launcher to the command, and joins the job to serve it only if the command speaks PMI-1 or PMI-2.
/// The launcher must have told the job's size.
[[noreturn]] void run_bridged_on_demand(const Bridge& bridge, const pmi::Launcher& launcher);

}  // namespace weft::cli::exec
