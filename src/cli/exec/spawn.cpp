#include "cli/exec/spawn.hpp"

#include "cli/components.hpp"
#include "cli/exec/spawn_hook.hpp"
#include "cli/imports.hpp"
#include "cli/installation.hpp"

namespace weft::cli::exec {

bool may_spawn(const Program& program) {
  if (program.runtime == Program::Runtime::unknown) {
    return true;
  }
  const MpiImports imports(program);
  return imports.has("comm_spawn") || imports.has("comm_spawn_multiple");
}

std::vector<std::string> spawn_prefix(const Selection& selection) {
  std::vector<std::string> words = {own_executable(), "exec"};
  if (selection.all_traffic) {
    words.emplace_back("--all-traffic");
  }
  if (selection.explain) {
    words.emplace_back("--explain");
  }
  if (!selection.alias.empty()) {
    words.insert(words.end(), {"--as", selection.alias});
  }
  words.emplace_back("--");
  return words;
}

void bequeath_to_open_mpi(const std::vector<Setting>& settings) {
  // Open MPI could not search a folder whose name has a colon.
  if (const auto folder = open_mpi_hook().parent_path();
      !exists(folder) || folder.string().find(':') != std::string::npos) {
    return;
  }
  apply_settings(hook_path_settings());
  for (const auto& setting : settings) {
    if (setting.name.starts_with("FI_")) {
      apply_settings({{std::string(bequest_prefix) + setting.name, setting.value}});
    }
  }
}

}  // namespace weft::cli::exec
