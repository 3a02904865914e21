#include "cli/env.hpp"

#include <fmt/core.h>

#include "cli/message.hpp"

namespace weft::cli::env {

int run(const Options& options) {
  for (const auto& settings : {libfabric_settings(options.selection), runtime_settings(options.selection)}) {
    for (const auto& setting : settings) {
      fmt::print("export {}={}\n", setting.name, shell_word(setting.value));
    }
  }
  warn_if_ruled_out(options.selection);
  return 0;
}

}  // namespace weft::cli::env
