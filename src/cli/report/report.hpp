#pragma once

#include <optional>
#include <string>

namespace weft::cli::report {

struct Options {
  std::string file;
  std::optional<std::string> html;
};

/// Prints the summary of a report, or writes its page.
int run(const Options& options);

}  // namespace weft::cli::report
