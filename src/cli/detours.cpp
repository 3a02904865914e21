#include "cli/detours.hpp"

#include <fmt/core.h>

#include "cli/message.hpp"
#include "cli/settings.hpp"
#include "pmi/text.hpp"

namespace weft::cli {

std::vector<Detour> find_detours(Program::Runtime runtime, std::string_view provider) {
  using enum Program::Runtime;
  std::vector<Detour> detours;
  // FI_PROVIDER has a warning of its own, after which the rest no longer matter.
  if (!user_admits(provider)) {
    return detours;
  }
  const auto require = [&](std::string_view runtime_name, const std::string& variable, std::string_view needed) {
    const auto value = pmi::from_environment(variable);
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
    require("Open MPI", "OMPI_MCA_pml", "cm");
    require("Open MPI", "OMPI_MCA_mtl", "ofi");
    require("Open MPI", "OMPI_MCA_mtl_ofi_provider_include", provider);
    require("Open MPI", "OMPI_MCA_opal_common_ofi_provider_include", provider);
  }
  if (runtime == unknown || runtime == sandia_shmem) {
    require("Sandia OpenSHMEM", "SHMEM_OFI_PROVIDER", provider);
  }
  return detours;
}

void warn_of_detours(Program::Runtime runtime, std::string_view provider) {
  for (const auto& detour : find_detours(runtime, provider)) {
    say(fmt::format("your {}={} keeps {} away from weft; unset it, or run weft exec --keep-provider", detour.variable,
                    detour.value, detour.runtime_name));
  }
}

}  // namespace weft::cli
