#pragma once

#include "cli/settings.hpp"

namespace weft::cli::env {

struct Options {
  Selection selection;
};

/// Prints, for a POSIX shell, the settings that `weft exec` would make.
int run(const Options& options);

}  // namespace weft::cli::env
