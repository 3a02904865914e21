#pragma once

#include "cli/bench/options.hpp"

namespace weft::cli::bench {

/// Measures and prints, or with `listen` serves another host that does. Returns 1 if a run of weft's failed.
int run(const Options& options);

}  // namespace weft::cli::bench
