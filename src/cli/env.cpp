#include "cli/env.hpp"

#include <fmt/core.h>

#include <stdexcept>

#include "cli/detours.hpp"
#include "cli/message.hpp"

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

/// The text in single quotes, in which each of `special` follows a backslash.
std::string quoted(std::string_view text, std::string_view special) {
  std::string result = "'";
  for (const char character : text) {
    result.append(special.find(character) != std::string_view::npos ? 1 : 0, '\\').push_back(character);
  }
  return result + "'";
}

/// The text as one word of csh or Tcl. Neither has quotes that can hold everything.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char character : text) {
    result.append(shell_word({&character, 1}).size() > 1 && character > 0 ? 1 : 0, '\\').push_back(character);
  }
  return result;
}

std::string line_for(std::string_view shell, const Setting& setting) {
  const auto& [name, value] = setting;
  if (shell == "sh") {
    return value.empty() ? "unset " + shell_word(name) : fmt::format("export {}={}", name, shell_word(value));
  }
  if (shell_word(name) != name || printable(value) != value) {
    throw std::runtime_error(fmt::format("the setting {} has a character that --shell {} cannot carry", name, shell));
  }
  if (shell == "fish") {
    return value.empty() ? "set -e " + name : fmt::format("set -gx {} {}", name, quoted(value, "'\\"));
  }
  // Slurm takes the rest of the line as it stands.
  if (shell == "slurm") {
    return value.empty() ? "unset " + name : fmt::format("export {}={}", name, value);
  }
  if (shell == "module" && name == "FI_PROVIDER_PATH") {
    return fmt::format("prepend-path {} {}", name, escaped(value));
  }
  // The backquotes of csh join the lines.
  return (value.empty() ? "unsetenv " + name : fmt::format("setenv {} {}", name, escaped(value))) +
         (shell == "csh" ? ";" : "");
}

}  // namespace

int run(const Options& options) {
  const auto program = find_program(options.command);
  // No launcher has placed the ranks yet.
  const auto hazards = Hazards::of(program, {.is_on_one_node = false});
  const bool is_chosen = find_provider_choice(program, options.selection.provider()).empty();
  std::string lines;
  for (const auto& settings : {is_chosen ? libfabric_settings(options.selection) : std::vector<Setting>(),
                               runtime_settings(options.selection, program, hazards)}) {
    for (const auto& setting : settings) {
      lines += line_for(options.shell, setting) + '\n';
    }
  }
  if (!write_output(lines)) {
    return 1;
  }
  warn_of_detours(program, hazards, options.selection.provider());
  return 0;
}

}  // namespace weft::cli::env
