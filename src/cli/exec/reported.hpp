#pragma once

#include "cli/exec/exec.hpp"
#include "pmi/launcher.hpp"

namespace weft::cli::exec {

/// For --report. Meets the other ranks through the launcher, runs a `weft exec` without that option, and records what
/// the program does. So it outlives a program that is killed.
[[noreturn]] void run_reported(const Options& options, const pmi::Launcher& launcher);

}  // namespace weft::cli::exec
