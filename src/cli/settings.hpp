#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace weft::cli {

/// How weft is to be selected: the options that `weft exec` and `weft env` share.
struct Selection {
  bool all_traffic = false;
  bool explain = false;
  std::string alias;  ///< The provider name to go by, if not weft.

  std::string provider() const { return alias.empty() ? "weft" : alias; }
  std::filesystem::path library() const;
};

struct Setting {
  std::string name;
  std::string value;
};

/// The variables that make libfabric offer weft, less those that the user has decided already.
/// Throws if the provider is not where it was installed.
std::vector<Setting> libfabric_settings(const Selection& selection);

/// Likewise, those that make MPICH, Open MPI and Sandia OpenSHMEM use it. None if FI_PROVIDER rules it out.
std::vector<Setting> runtime_settings(const Selection& selection, bool is_python = false);

/// Puts the settings into this process's environment.
void apply_settings(const std::vector<Setting>& settings);

/// The folders and files in a value of FI_PROVIDER_PATH, without the leading @ that is an option of the whole list.
std::vector<std::string> provider_path_entries(std::string_view path);

/// The variables from which MPICH reads one of its settings, such as CH4_NETMOD.
std::vector<std::string> mpich_variables(const std::string& setting);

/// Whether a filter of the form "a,b" or "^a,b", by which libfabric and Open MPI both choose, lets `name` through.
bool admits(std::string_view filter, std::string_view name);
/// Whether the user's FI_PROVIDER, if there is one, lets libfabric offer `provider`.
bool user_admits(std::string_view provider);

/// Tells the user if their own FI_PROVIDER keeps libfabric from offering weft.
void warn_if_ruled_out(const Selection& selection);

}  // namespace weft::cli
