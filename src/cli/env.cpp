#include "cli/env.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "cli/detours.hpp"
#include "cli/message.hpp"
#include "cli/system_call.hpp"

namespace weft::cli::env {

int run(const Options& options) {
  for (const auto& settings : {libfabric_settings(options.selection), runtime_settings(options.selection)}) {
    for (const auto& setting : settings) {
      fmt::print("export {}={}\n", setting.name, shell_word(setting.value));
    }
  }
  checked(std::fflush(stdout), "cannot write the settings");
  warn_if_ruled_out(options.selection);
  warn_of_detours(Program::Runtime::unknown, options.selection.provider());
  return 0;
}

}  // namespace weft::cli::env
