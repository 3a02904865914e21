#include "cli/detours.hpp"

#include <fmt/core.h>

#include "cli/message.hpp"
#include "cli/open_mpi.hpp"
#include "cli/settings.hpp"
#include "os/environment.hpp"

namespace weft::cli {

std::vector<Detour> find_detours(Program::Runtime runtime, const Hazards& hazards, std::string_view provider) {
  using enum Program::Runtime;
  std::vector<Detour> detours;
  // FI_PROVIDER has a warning of its own, after which the rest no longer matter.
  if (!user_admits(provider)) {
    return detours;
  }
  const auto require = [&](std::string_view runtime_name, const std::string& variable, std::string_view needed) {
    const auto value = os::from_environment(variable);
    // "auto" is Sandia OpenSHMEM's word for any.
    if (value != "auto" && !admits(value, needed)) {
      detours.push_back({variable, value, runtime_name});
    }
  };
  if (runtime == unknown || runtime == mpich) {
    for (const auto& variable : mpich_variables("CH4_NETMOD")) {
      require("MPICH", variable, "ofi");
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
    require("Open MPI", "OMPI_MCA_mtl_ofi_provider_include", provider);
    require("Open MPI", "OMPI_MCA_opal_common_ofi_provider_include", provider);
  }
  if (runtime == unknown || runtime == sandia_shmem) {
    require("Sandia OpenSHMEM", "SHMEM_OFI_PROVIDER", provider);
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
  for (const auto& detour : find_detours(program.runtime, hazards, provider)) {
    say(fmt::format("your {}={} keeps {} away from weft; unset it, or run weft exec --keep-provider", detour.variable,
                    detour.value, detour.runtime_name));
  }
  if (!program.is_open_mpi() && program.runtime != Program::Runtime::unknown) {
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
