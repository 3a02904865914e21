#include "cli/imports.hpp"

#include <link.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <string_view>

#include "cli/mapped_file.hpp"
#include "os/parse.hpp"

namespace weft::cli {
namespace {

/// All zeros if the file ends too soon.
template <typename Header>
Header read_header(std::string_view file, size_t offset) {
  Header header{};
  if (offset <= file.size() && sizeof header <= file.size() - offset) {
    std::memcpy(&header, file.data() + offset, sizeof header);
  }
  return header;
}

/// The names of the dynamic symbols. Searching the whole file would read gigabytes of some programs in every rank.
std::string_view dynamic_strings(std::string_view file) {
  if (!file.starts_with(ELFMAG)) {
    return {};
  }
  const auto header = read_header<ElfW(Ehdr)>(file, 0);
  const auto section = [&](size_t index) {
    return read_header<ElfW(Shdr)>(file, header.e_shoff + index * sizeof(ElfW(Shdr)));
  };
  for (size_t index = 0; index < header.e_shnum; ++index) {
    if (section(index).sh_type == SHT_DYNSYM) {
      const auto strings = section(section(index).sh_link);
      return file.substr(std::min<size_t>(strings.sh_offset, file.size()), strings.sh_size);
    }
  }
  return {};
}

}  // namespace

MpiImports::MpiImports(const Program& program) {
  add(program.path);
  // Only the program's own call counts: many libraries that come with an MPI make one.
  loads_plugins_ = os::lists(dynamic_strings(MappedFile(program.path).bytes()), '\0', "dlopen");
  for (const auto& library : program.mpi_callers) {
    add(library);
  }
}

void MpiImports::add(const std::filesystem::path& binary) {
  const MappedFile file(binary);
  for (auto rest = dynamic_strings(file.bytes()); !rest.empty();) {
    if (const auto symbol = os::take_until(rest, '\0'); symbol.starts_with("MPI_") || symbol.starts_with("mpi_")) {
      std::string name(symbol.substr(4));
      std::transform(name.begin(), name.end(), name.begin(), [](unsigned char letter) { return std::tolower(letter); });
      names_.insert(std::move(name));
    }
  }
}

bool MpiImports::has(const std::string& function) const {
  return names_.contains(function) || names_.contains(function + "_") || names_.contains(function + "_f08_");
}

}  // namespace weft::cli
