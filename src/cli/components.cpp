#include "cli/components.hpp"

#include <fmt/format.h>

#include "cli/installation.hpp"
#include "cli/mapped_file.hpp"
#include "ompi/hook/orders.hpp"
#include "os/environment.hpp"
#include "os/parse.hpp"

namespace weft::cli {

std::string components_build() {
  const bool are_installed = !std::string_view(WEFT_OPEN_MPI_RELEASE).empty() && exists(open_mpi_hook());
  return are_installed ? "Open MPI " WEFT_OPEN_MPI_RELEASE " (" WEFT_OPEN_MPI_PACKAGE ")" : "";
}

ComponentFit component_fit(const Program& program) {
  if (components_build().empty()) {
    return ComponentFit::none_installed;
  }
  if (program.runtime == Program::Runtime::unknown || program.runtime == Program::Runtime::pmi_client) {
    return ComponentFit::unknown;
  }
  const bool is_the_build = program.open_mpi_release &&
                            fmt::to_string(fmt::join(*program.open_mpi_release, ".")) == WEFT_OPEN_MPI_RELEASE &&
                            MappedFile(program.runtime_library).find(WEFT_OPEN_MPI_PACKAGE) != std::string_view::npos;
  return is_the_build ? ComponentFit::fits : ComponentFit::other_mpi;
}

std::vector<Setting> hook_path_settings() {
  // The variable has three names. Open MPI 5 passes the shorter two on to PMIx, which would complain of this value.
  const std::string name = "OMPI_MCA_opal_mca_base_component_path";
  std::string path;
  for (const auto& any :
       {name, std::string("OMPI_MCA_mca_base_component_path"), std::string("OMPI_MCA_mca_component_path")}) {
    path = path.empty() ? os::from_environment(any) : path;
  }
  const auto folder = open_mpi_hook().parent_path().string();
  std::vector<Setting> settings;
  if (!os::lists(path, ':', folder)) {
    // Open MPI searches no further than the first folder that is missing, as the user's own usually is.
    settings.push_back({name, path.empty() ? "SYSTEM_DEFAULT:" + folder + ":USER_DEFAULT" : path + ":" + folder});
  }
  if (const auto hooks = os::from_environment("OMPI_MCA_hook"); !hooks.starts_with('^') && !admits(hooks, "weft")) {
    settings.push_back({"OMPI_MCA_hook", hooks + ",weft"});
  }
  return settings;
}

Setting hook_setting() {
  std::string changes = "pml=weft";
  const auto osc = users_value("OMPI_MCA_osc");
  if (admits(osc, "weft") && admits(osc, "sm")) {
    changes += " osc=sm,weft";
  }
  // Without weft's osc, windows still need btl ofi.
  if (admits(osc, "weft")) {
    changes += " btl=self";
  }
  return {ompi::hook::components_variable, changes};
}

}  // namespace weft::cli
