#include "cli/exec/spawn.hpp"

#include "cli/components.hpp"
#include "cli/imports.hpp"
#include "cli/installation.hpp"
#include "ompi/hook/orders.hpp"

namespace weft::cli::exec {

bool may_spawn(const Program& program) {
  if (program.runtime == Program::Runtime::unknown) {
    return true;
  }
  const MpiImports imports(program);
  return imports.has("comm_spawn") || imports.has("comm_spawn_multiple") || imports.loads_plugins();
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

void pass_on_to_spawned(const std::vector<Setting>& settings) {
  apply_settings(hook_path_settings());
  for (const auto& setting : settings) {
    if (setting.name.starts_with("FI_")) {
      apply_settings({{std::string(ompi::hook::spawn_prefix) + setting.name, setting.value}});
    }
  }
}

}  // namespace weft::cli::exec
