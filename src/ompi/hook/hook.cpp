// Settles Open MPI's path from inside MPI_Init, where it is certain which Open MPI the program has. `weft exec` cannot
// tell that of a script, so it chooses the path that is safe in any release, and leaves orders for better ones.
#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <sstream>
#include <utility>

#include "ompi/hook/abi.hpp"
#include "ompi/hook/cm_repairs.hpp"
#include "ompi/hook/orders.hpp"
#include "ompi/hook/rdma_repairs.hpp"
#include "os/environment.hpp"

namespace weft::ompi::hook {
namespace {

using os::from_environment;

/// The variables that the hook has changed, each with the value that it had before, or an empty one.
std::map<std::string, std::string> replaced;

void restore_parents_settings() {
  for (size_t index = 0; std::getenv("OMPI_PARENT_PORT") != nullptr && environ[index] != nullptr; ++index) {
    if (std::string_view(environ[index]).starts_with(spawn_prefix)) {
      putenv(environ[index] + spawn_prefix.size());
    }
  }
}

/// Whether the user has changed a variable after weft chose it, as with `mpirun --mca` in a shell that ran `weft env`.
bool is_overruled(const std::string& name) {
  const bool was_chosen =
      from_environment(record_variable).insert(0, 1, ':').find(":" + name + "=") != std::string::npos;
  return was_chosen && !users_value(name).empty() && users_value(name) != "weft";
}

/// Whether one of Open MPI's parameter files sets a parameter whose name has this ending.
bool is_in_parameter_files(void* libmpi, std::string_view ending) {
  const auto find = reinterpret_cast<int (*)(const char*, int*)>(dlsym(libmpi, "mca_base_var_find_by_name"));
  const auto read = reinterpret_cast<int (*)(int, char***, void*, void*)>(dlsym(libmpi, "mca_base_var_get_value"));
  int index = 0;
  char** files = nullptr;
  if (find("mca_base_param_files", &index) != success || read(index, &files, nullptr, nullptr) != success) {
    return false;
  }
  for (std::string_view rest = *files != nullptr ? *files : ""; !rest.empty();) {
    std::ifstream file{std::string(os::take_until(rest, ','))};
    for (std::string line; std::getline(file, line);) {
      if (os::trim(std::string_view(line).substr(0, line.find_first_of("#="))).ends_with(ending)) {
        return true;
      }
    }
  }
  return false;
}

/// Such as "Open MPI v4.1.4, package: Debian OpenMPI, ident: ...".
std::string version_of(void* libmpi) {
  const auto get_version = reinterpret_cast<int (*)(char*, int*)>(dlsym(libmpi, "PMPI_Get_library_version"));
  std::array<char, library_version_bytes> version{};
  int length = 0;
  return get_version != nullptr && get_version(version.data(), &length) == success ? version.data() : "";
}

std::optional<Release> release_in(std::string_view version) {
  os::take_until(version, 'v');
  return parse_release(os::take_until(version, ','));
}

// A session does not lead to after_init(), and so would have pml cm without its repairs.
bool is_inside_mpi_init(void* libmpi) {
  const auto* const state = static_cast<const int32_t*>(dlsym(libmpi, "ompi_mpi_state"));
  return state != nullptr && *state == init_started;
}

bool show_components(void* libmpi) {
  const auto add_folder = reinterpret_cast<int (*)(const char*)>(dlsym(libmpi, "mca_base_component_repository_add"));
  Dl_info self{};
  if (add_folder == nullptr || dladdr(&replaced, &self) == 0) {
    return false;
  }
  const auto folder = std::filesystem::path(self.dli_fname).parent_path() / WEFT_OPEN_MPI_RELEASE;
  std::error_code ignored;
  return exists(folder, ignored) && add_folder(folder.c_str()) == success;
}

void assign(const std::string& name, const std::string& value) {
  value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1);
}

void change_variable(const std::string& parameter, const std::string& value) {
  const std::string name = "OMPI_MCA_" + parameter;
  replaced.emplace(name, from_environment(name));
  assign(name, value);
}

void change_variables(const std::string& order) {
  std::istringstream words(order);
  for (std::string name, value; std::getline(words >> std::ws, name, '=') && words >> value;) {
    change_variable(name, value);
  }
}

// A child of this process may have another MPI.
void restore_variables() {
  for (const auto& [name, value] : std::exchange(replaced, {})) {
    assign(name, value);
  }
}

// mtl ofi refuses to open if it has both kinds of list, wherever each came from. FI_PROVIDER selects weft anyway.
void override_exclusion_in_files(void* libmpi) {
  if (is_in_parameter_files(libmpi, "ofi_provider_exclude") &&
      from_environment("OMPI_MCA_opal_common_ofi_provider_include") == from_environment("FI_PROVIDER")) {
    change_variables("opal_common_ofi_provider_exclude=none");
    change_variable("opal_common_ofi_provider_include", "");
  }
}

std::unique_ptr<void, int (*)(void*)> open_libmpi() {
  return {dlopen("libmpi.so.40", RTLD_LAZY | RTLD_NOLOAD), dlclose};
}

void after_init(int /*argc*/, char** /*argv*/, int /*requested*/, int* /*provided*/) {
  restore_variables();
  if (const auto libmpi = open_libmpi(); version_of(libmpi.get()).starts_with("Open MPI v5.0.")) {
    repair_cm(libmpi.get());
  }
}

// Open MPI reads the variables of its pml and osc after this, whether MPI_Init or MPI_T_init_thread comes first.
int choose_path() {
  restore_variables();  // MPI_T or a session may have come and gone.
  restore_parents_settings();
  const auto libmpi = open_libmpi();
  if (!libmpi) {
    return not_available;
  }
  override_exclusion_in_files(libmpi.get());
  const std::string version = version_of(libmpi.get());
  if (version.starts_with("Open MPI v5.0.") && from_environment("OMPI_MCA_btl") == "self,ofi") {
    repair_osc_rdma(libmpi.get());
  }
  const std::string components = from_environment(components_variable);
  // `mpirun --with-ft ulfm` may come after `weft env`. Only Open MPI 5 knows it, and only its ob1 tolerates faults.
  if ((tolerates_faults() && !version.starts_with("Open MPI v4")) || is_overruled("OMPI_MCA_pml") ||
      is_overruled("OMPI_MCA_btl")) {
    return success;
  }
  if (version.starts_with("Open MPI v" WEFT_OPEN_MPI_RELEASE ", package: " WEFT_OPEN_MPI_PACKAGE ",") &&
      !components.empty() && show_components(libmpi.get())) {
    change_variables(components);
  } else if (has_right_cm(release_in(version)) && is_inside_mpi_init(libmpi.get())) {
    change_variables(from_environment(cm_variable));
  }
  return success;
}

}  // namespace
}  // namespace weft::ompi::hook

extern "C" [[gnu::visibility("default")]] constinit const weft::ompi::hook::Component mca_hook_weft_component{
    .register_parameters = weft::ompi::hook::choose_path, .after_init = weft::ompi::hook::after_init};
