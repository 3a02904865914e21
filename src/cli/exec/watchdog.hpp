#pragma once

#include <string>
#include <vector>

#include "pmi/launcher.hpp"
#include "pmi/relay.hpp"

namespace weft::cli::exec {

/// Runs a command that talks to Slurm itself, and ends as it did. If it fails, the job step is ended too.
[[noreturn]] void run_with_watchdog(const std::vector<std::string>& command, const pmi::Launcher& launcher,
                                    const pmi::Relay& relay);

}  // namespace weft::cli::exec
