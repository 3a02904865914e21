#include "cli/provider_choice.hpp"

#include <algorithm>

#include "cli/components.hpp"
#include "cli/variables.hpp"
#include "os/environment.hpp"

namespace weft::cli {

std::vector<std::string> mpich_variables(const std::string& setting) {
  return {"MPIR_CVAR_" + setting, "MPIR_PARAM_" + setting, "MPICH_" + setting};
}

std::vector<std::string> open_mpi_provider_variables(const std::string& kind) {
  return {"OMPI_MCA_opal_common_ofi_provider_" + kind, "OMPI_MCA_mtl_ofi_provider_" + kind,
          "OMPI_MCA_btl_ofi_provider_" + kind};
}

bool user_admits(std::string_view provider) { return admits(os::from_environment("FI_PROVIDER"), provider); }

std::string find_provider_choice(const Program& program, std::string_view provider) {
  using enum Program::Runtime;
  const Program& inner = program.innermost();
  const bool is_unknown = inner.runtime == unknown;
  std::vector<std::string> lists = {"FI_PROVIDER"};
  const auto add = [&](const std::vector<std::string>& more) { lists.insert(lists.end(), more.begin(), more.end()); };
  if (is_unknown || inner.runtime == mpich) {
    add(mpich_variables("OFI_USE_PROVIDER"));
  }
  if (is_unknown || inner.is_intel_mpi) {
    add({"I_MPI_OFI_PROVIDER"});
  }
  if (is_unknown || inner.runtime == sandia_shmem) {
    add({"SHMEM_OFI_PROVIDER", "SHMEM_OFI_USE_PROVIDER"});
  }
  // weft's own components use no libfabric.
  if (is_unknown || (inner.is_open_mpi() && component_fit(inner) != ComponentFit::fits)) {
    add(open_mpi_provider_variables("include"));
    add(open_mpi_provider_variables("exclude"));
  }
  const auto found = std::find_if(lists.begin(), lists.end(), [&](const std::string& variable) {
    const auto value = os::from_environment(variable);
    // "auto" is Sandia OpenSHMEM's word for any.
    return !value.empty() && value != "auto" && admits(value, provider) == variable.ends_with("_exclude");
  });
  return found != lists.end() ? *found : "";
}

}  // namespace weft::cli
