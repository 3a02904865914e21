#pragma once

#include <string>
#include <vector>

#include "cli/settings.hpp"

namespace weft::cli::env {

struct Options {
  Selection selection;
  std::string shell = "sh";  ///< Or csh, fish, slurm or module.
  /// The program that the settings are for, with its arguments. If empty, they have to be right for any.
  std::vector<std::string> command;
};

/// Prints, for a shell, the settings that `weft exec` would make.
int run(const Options& options);

}  // namespace weft::cli::env
