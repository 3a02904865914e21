#pragma once

#include <filesystem>
#include <optional>

#include "ompi/hook/orders.hpp"

namespace weft::cli {

using ompi::hook::Release;

/// The release of an Open MPI, read from its libmpi. Empty for a snapshot or a vendor's variant, whose number does
/// not tell which fixes it has.
std::optional<Release> read_open_mpi_release(const std::filesystem::path& libmpi);

}  // namespace weft::cli
