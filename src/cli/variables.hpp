#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ompi/hook/orders.hpp"

namespace weft::cli {

struct Setting {
  std::string name;
  std::string value;  ///< Empty to unset the variable.
};

/// Puts the settings into this process's environment.
void apply_settings(const std::vector<Setting>& settings);

using ompi::hook::users_value;

/// Whether the user has set the variable, or the site's file has.
bool is_users_own(const std::string& name);
std::vector<Setting> without_users_own(std::vector<Setting> settings);

/// For settings that suit one program only. Adds a record of them, so that a later `weft exec` or `weft env` does not
/// take them for the user's, and unsets whatever else an earlier one has recorded.
std::vector<Setting> as_revocable(std::vector<Setting> settings);

/// Whether a filter of the form "a,b" or "^a,b", by which libfabric and Open MPI both choose, lets `name` through.
bool admits(std::string_view filter, std::string_view name);

}  // namespace weft::cli
