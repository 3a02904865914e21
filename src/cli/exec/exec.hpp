#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/settings.hpp"

namespace weft::cli::exec {

struct Options {
  Selection selection;
  bool keep_provider = false;
  std::string pmi = "auto";
  std::optional<std::string> report;
  std::vector<std::string> command;
};

/// Runs the command on weft, as one rank of the launcher's job. Returns only if it could not be started.
int run(const Options& options);

}  // namespace weft::cli::exec
