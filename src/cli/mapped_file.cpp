#include "cli/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>

#include "os/descriptor.hpp"

namespace weft::cli {

MappedFile::MappedFile(const std::filesystem::path& file) {
  std::error_code unreadable;
  const auto size = std::filesystem::file_size(file, unreadable);
  if (unreadable) {
    return;
  }
  const os::Descriptor opened(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, opened.get(), 0); start != MAP_FAILED) {
    bytes_ = {static_cast<const char*>(start), size};
  }
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) {
    munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  }
}

size_t MappedFile::find(std::string_view text) const {
  const void* const found = bytes_.empty() ? nullptr : memmem(bytes_.data(), bytes_.size(), text.data(), text.size());
  return found != nullptr ? static_cast<size_t>(static_cast<const char*>(found) - bytes_.data())
                          : std::string_view::npos;
}

}  // namespace weft::cli
