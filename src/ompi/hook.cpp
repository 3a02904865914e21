// Chooses weft's pml and osc from inside MPI_Init, where it is certain which Open MPI the program has. `weft exec`
// cannot tell that of a script. This library may be loaded into any release, so it links to none.
#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <sstream>
#include <string>
#include <utility>

#include "os/environment.hpp"

// clang-format off
#include <ompi_config.h>
#include <ompi/constants.h>
#include <ompi/mca/hook/hook.h>
#include <opal/mca/base/mca_base_component_repository.h>
// clang-format on

namespace weft::ompi {
namespace {

bool is_expected_build(void* libmpi) {
  const auto get_version =
      reinterpret_cast<decltype(&PMPI_Get_library_version)>(dlsym(libmpi, "PMPI_Get_library_version"));
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> version{};
  int length = 0;
  return get_version != nullptr && get_version(version.data(), &length) == MPI_SUCCESS &&
         std::string_view(version.data())
             .starts_with("Open MPI v" WEFT_OPEN_MPI_RELEASE ", package: " WEFT_OPEN_MPI_PACKAGE ",");
}

/// Whether the user has changed a variable after weft chose it, as with `mpirun --mca` in a shell that ran `weft env`.
bool is_overruled(const std::string& name) {
  const std::string record = ":" + os::from_environment("OMPI_MCA_weft_settings") + ":";
  const std::string value = os::from_environment(name);
  return record.find(":" + name + "=") != std::string::npos &&
         record.find(":" + name + "=" + value + ":") == std::string::npos && value != "weft";
}

/// The variables that the hook has changed, each with the value that it had before, or an empty one.
std::map<std::string, std::string> replaced;

/// `settings` has words of the form NAME=VALUE, for Open MPI's variables.
void choose_components(void* libmpi, const std::string& settings) {
  const auto add_folder = reinterpret_cast<decltype(&mca_base_component_repository_add)>(
      dlsym(libmpi, "mca_base_component_repository_add"));
  Dl_info self{};
  if (add_folder == nullptr || dladdr(reinterpret_cast<void*>(&is_expected_build), &self) == 0) {
    return;
  }
  const auto folder = std::filesystem::path(self.dli_fname).parent_path() / WEFT_OPEN_MPI_RELEASE;
  if (std::error_code ignored; !exists(folder, ignored) || add_folder(folder.c_str()) != OMPI_SUCCESS) {
    return;
  }
  std::istringstream words(settings);
  for (std::string name, value; std::getline(words >> std::ws, name, '=') && words >> value;) {
    name.insert(0, "OMPI_MCA_");
    replaced.emplace(name, os::from_environment(name));
    setenv(name.c_str(), value.c_str(), 1);
  }
}

// A child of this process may have another MPI.
void restore_variables(int /*argc*/, char** /*argv*/, int /*requested*/, int* /*provided*/) {
  for (const auto& [name, value] : std::exchange(replaced, {})) {
    value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
  }
}

// Open MPI reads the variables of its pml and osc after this, whether MPI_Init or MPI_T_init_thread comes first.
int register_hook() {
  const std::string settings = os::from_environment("OMPI_MCA_weft_components");
  if (void* const libmpi = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD)) {
    if (!settings.empty() && !is_overruled("OMPI_MCA_pml") && !is_overruled("OMPI_MCA_btl") &&
        is_expected_build(libmpi)) {
      choose_components(libmpi, settings);
    }
    dlclose(libmpi);
  }
  return replaced.empty() ? OMPI_ERR_NOT_AVAILABLE
                          : OMPI_SUCCESS;  // With the first, Open MPI unloads it without a word.
}

}  // namespace
}  // namespace weft::ompi

extern "C" [[gnu::visibility("default")]] const ompi_hook_base_component_1_0_0_t mca_hook_weft_component{
    .hookm_version = {OMPI_HOOK_BASE_VERSION_1_0_0, .mca_component_name = "weft",
                      .mca_register_component_params = weft::ompi::register_hook},
    .hookm_mpi_init_bottom = weft::ompi::restore_variables};
