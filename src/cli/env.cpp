#include "cli/env.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <stdexcept>

#include "cli/detours.hpp"
#include "cli/message.hpp"
#include "cli/system_call.hpp"

namespace weft::cli::env {

namespace {

Program find_program(const std::vector<std::string>& command) {
  if (!command.empty()) {
    auto program = Program::examine_command(command);
    if (!program) {
      throw std::runtime_error(fmt::format("there is no program {}", command.front()));
    }
    return std::move(*program);
  }
  // The Open MPI on PATH need not be that of the programs which will be run, so it cannot vouch for the faster path.
  // It can only show that the safe one would fail to start.
  const auto on_path = Program::examine("ompi_info");
  return {.lacks_btl_ofi = on_path && on_path->lacks_btl_ofi};
}

}  // namespace

int run(const Options& options) {
  const auto program = find_program(options.command);
  // No launcher has placed the ranks yet.
  const auto hazards = Hazards::of(program, {.is_on_one_node = false});
  const bool is_chosen = find_provider_choice(program, options.selection.provider()).empty();
  for (const auto& settings : {is_chosen ? libfabric_settings(options.selection) : std::vector<Setting>(),
                               runtime_settings(options.selection, program, hazards)}) {
    for (const auto& setting : settings) {
      if (setting.value.empty()) {
        fmt::print("unset {}\n", shell_word(setting.name));
      } else {
        fmt::print("export {}={}\n", setting.name, shell_word(setting.value));
      }
    }
  }
  checked(std::fflush(stdout), "cannot write the settings");
  warn_of_detours(program, hazards, options.selection.provider());
  return 0;
}

}  // namespace weft::cli::env
