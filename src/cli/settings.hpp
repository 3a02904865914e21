#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cli/hazards.hpp"
#include "cli/program.hpp"
#include "cli/provider_choice.hpp"
#include "cli/variables.hpp"

namespace weft::cli {

/// How weft is to be selected: the options that `weft exec` and `weft env` share.
struct Selection {
  bool all_traffic = false;
  bool explain = false;
  std::string alias;  ///< The provider name to go by, if not weft.

  std::string provider() const { return alias.empty() ? "weft" : alias; }
  std::filesystem::path library() const;
};

/// The variables that make libfabric offer weft, less those that the user has decided already.
/// Throws if the provider is not where it was installed.
std::vector<Setting> libfabric_settings(const Selection& selection);

/// Likewise, those that make MPICH, Open MPI and Sandia OpenSHMEM use it, and that suit it to a parallel job.
/// None if the user has chosen another provider, or if the program's MPI has no libfabric.
std::vector<Setting> runtime_settings(const Selection& selection, const Program& program, const Hazards& hazards);

/// Takes out of this process's environment what those set in the provider, for a tool that must not wait as a job does.
void unset_job_settings();

/// The folders and files in a value of FI_PROVIDER_PATH, without the leading @ that is an option of the whole list.
std::vector<std::string> provider_path_entries(std::string_view path);

}  // namespace weft::cli
