#pragma once

#include <filesystem>
#include <string_view>

namespace weft::cli {

/// The bytes of a file, for searching. One that cannot be read has none.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& file);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  /// The offset of `text`, or npos.
  size_t find(std::string_view text) const;
  bool contains(std::string_view text) const { return find(text) != std::string_view::npos; }

 private:
  std::string_view bytes_;
};

}  // namespace weft::cli
