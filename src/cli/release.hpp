#pragma once

#include <array>
#include <filesystem>
#include <optional>

namespace weft::cli {

/// The major, minor and patch numbers of a release. They compare in that order.
using Release = std::array<int, 3>;

/// The release of an Open MPI, read from its libmpi. Empty for a snapshot or a vendor's variant, whose number does
/// not tell which fixes it has.
std::optional<Release> read_open_mpi_release(const std::filesystem::path& libmpi);

}  // namespace weft::cli
