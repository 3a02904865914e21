#pragma once

#include <string_view>

namespace weft::cli::exec {

/// Put before a variable's name, it makes Open MPI pass the variable on to spawned processes.
inline constexpr std::string_view bequest_prefix = "OMPI_MCA_weft_spawn_";

}  // namespace weft::cli::exec
