#include "cli/release.hpp"

#include <string_view>

#include "cli/mapped_file.hpp"

namespace weft::cli {

// The library's file name does not tell the release, and ompi_info is slow to run and may belong to another Open MPI.
// But the help text of the parameter mpi_have_sparse_group_storage has the release in it.
std::optional<Release> read_open_mpi_release(const std::filesystem::path& libmpi) {
  const MappedFile file(libmpi);
  const size_t end = file.find(" installation supports storing of data in MPI groups");
  if (end == std::string_view::npos) {
    return std::nullopt;
  }
  const auto before = file.bytes().substr(0, end);
  return ompi::hook::parse_release(before.substr(before.rfind(' ') + 1));
}

}  // namespace weft::cli
