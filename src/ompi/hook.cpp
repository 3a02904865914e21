// Chooses weft's pml and osc from inside MPI_Init, where it is certain which Open MPI the program has. `weft exec`
// cannot tell that of a script. This library may be loaded into any release, so it links to none.
#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string>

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

/// `settings` has words of the form NAME=VALUE, for Open MPI's variables.
void choose_components(void* libmpi, const char* settings) {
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
    setenv(("OMPI_MCA_" + name).c_str(), value.c_str(), 1);
  }
}

// Open MPI reads the variables of its pml, btl and osc after this.
int open_hook() {
  const char* const settings = std::getenv("OMPI_MCA_weft_components");
  if (void* const libmpi = dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD)) {
    if (settings != nullptr && is_expected_build(libmpi)) {
      choose_components(libmpi, settings);
    }
    dlclose(libmpi);
  }
  return OMPI_ERR_NOT_AVAILABLE;  // Its work is done, so Open MPI unloads it without a word.
}

}  // namespace
}  // namespace weft::ompi

extern "C" [[gnu::visibility("default")]] const ompi_hook_base_component_1_0_0_t mca_hook_weft_component{
    .hookm_version = {OMPI_HOOK_BASE_VERSION_1_0_0, .mca_component_name = "weft",
                      .mca_open_component = weft::ompi::open_hook}};
