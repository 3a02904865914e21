#include "cli/release.hpp"

#include <string_view>

#include "cli/mapped_file.hpp"
#include "os/parse.hpp"

namespace weft::cli {
namespace {

std::optional<Release> parse_release(std::string_view text) {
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

}  // namespace

// The library's file name does not tell the release, and ompi_info is slow to run and may belong to another Open MPI.
// But the help text of the parameter mpi_have_sparse_group_storage has the release in it.
std::optional<Release> read_open_mpi_release(const std::filesystem::path& libmpi) {
  const MappedFile file(libmpi);
  const size_t end = file.find(" installation supports storing of data in MPI groups");
  if (end == std::string_view::npos) {
    return std::nullopt;
  }
  const auto before = file.bytes().substr(0, end);
  return parse_release(before.substr(before.rfind(' ') + 1));
}

}  // namespace weft::cli
