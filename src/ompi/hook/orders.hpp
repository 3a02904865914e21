#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "os/environment.hpp"

/// The variables by which `weft exec` and `weft env` tell the hook what to do. Open MPI passes on every OMPI_MCA_*
/// variable, also to spawned processes.
namespace weft::ompi::hook {

/// Has "NAME=VALUE:NAME=VALUE" for the variables that weft has chosen, so that they can be told from the user's.
inline constexpr const char* record_variable = "OMPI_MCA_weft_settings";

/// The value that the user gave a variable. Empty if it is unset, or holds what weft has chosen.
inline std::string users_value(const std::string& name) {
  const auto value = os::from_environment(name);
  return os::lists(os::from_environment(record_variable), ':', name + "=" + value) ? "" : value;
}

/// The major, minor and patch numbers of a release. They compare in that order.
using Release = std::array<int, 3>;

/// Empty for a snapshot or a vendor's variant, whose number does not tell which fixes it has.
inline std::optional<Release> parse_release(std::string_view text) {
  Release release{};
  for (int& part : release) {
    const auto number = os::to_number(os::take_until(text, '.'));
    if (!number) {
      return std::nullopt;
    }
    part = *number;
  }
  return text.empty() ? std::optional(release) : std::nullopt;
}

// These two have words of the form NAME=VALUE, for Open MPI's variables without their prefix.
/// What to change in the build that weft's components are for.
inline constexpr const char* components_variable = "OMPI_MCA_weft_components";
/// What to change in a release whose pml cm is right.
inline constexpr const char* cm_variable = "OMPI_MCA_weft_cm";
/// Such a release has only the faults that the hook repairs.
inline bool has_right_cm(const std::optional<Release>& release) {
  return release >= Release{5, 0, 11} && release < Release{5, 1, 0};
}

/// A variable with this prefix is set again without it, in a spawned process.
inline constexpr std::string_view spawn_prefix = "OMPI_MCA_weft_spawn_";

/// Whether the job goes on when a rank dies, as under `mpirun --with-ft ulfm`.
inline bool tolerates_faults() {
  return os::is_one_of(os::from_environment("OMPI_MCA_mpi_ft_enable"), {"1", "true", "yes", "on", "enabled"});
}

}  // namespace weft::ompi::hook
