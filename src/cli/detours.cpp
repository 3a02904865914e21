#include "cli/detours.hpp"

#include <fmt/core.h>

#include "cli/message.hpp"
#include "cli/open_mpi.hpp"
#include "cli/settings.hpp"
#include "os/environment.hpp"

namespace weft::cli {

std::vector<Detour> find_detours(const Program& program, const Hazards& hazards, std::string_view provider) {
  using enum Program::Runtime;
  const auto runtime = program.innermost().runtime;
  // After the choice of another provider, the rest no longer matter. FI_PROVIDER has a warning of its own.
  if (!user_admits(provider)) {
    return {};
  }
  if (const auto variable = find_provider_choice(program, provider); !variable.empty()) {
    return {{variable, os::from_environment(variable), "the program"}};
  }
  std::vector<Detour> detours;
  for (const auto& variable : mpich_variables("CH4_NETMOD")) {
    if (const auto value = os::from_environment(variable);
        (runtime == unknown || runtime == mpich) && !admits(value, "ofi")) {
      detours.push_back({variable, value, "MPICH"});
    }
  }
  if (runtime == unknown || runtime == open_mpi_4 || runtime == open_mpi_5) {
    const OpenMpiPath path(hazards);
    if (!path.detour().empty()) {
      detours.push_back({path.detour(), os::from_environment(path.detour()), "Open MPI"});
    }
    if (const auto variable = path.window_detour(); !variable.empty()) {
      detours.push_back({variable, os::from_environment(variable), "Open MPI's windows"});
    }
  }
  return detours;
}

void warn_of_detours(const Program& program, const Hazards& hazards, std::string_view provider) {
  if (program.has_libfabric == false) {
    say(fmt::format("{} uses {} ({}), which was built without libfabric, so weft will carry nothing",
                    program.path.string(), program.runtime_name(), program.runtime_library.string()));
    return;
  }
  if (!user_admits(provider)) {
    say(fmt::format("your FI_PROVIDER={} rules out {}, which will carry nothing; unset it to use weft",
                    os::from_environment("FI_PROVIDER"), provider));
    return;
  }
  for (const auto& detour : find_detours(program, hazards, provider)) {
    say(fmt::format("your {}={} keeps {} away from weft; unset it, or run weft exec --keep-provider", detour.variable,
                    detour.value, detour.runtime_name));
  }
  if (const Program& inner = program.innermost();
      (!inner.is_open_mpi() && inner.runtime != Program::Runtime::unknown) ||
      !find_provider_choice(program, provider).empty()) {
    return;
  }
  const OpenMpiPath path(hazards);
  if (const auto obstacle = path.obstacle(); !obstacle.empty()) {
    say(obstacle + ", so its messages stay off weft");
  }
  if (path.is_risky()) {
    say(fmt::format("your {}; unset it to let weft choose", OpenMpiPath::describe_risk()));
  }
}

}  // namespace weft::cli
