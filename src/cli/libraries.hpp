#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace weft::cli {

/// The shared libraries that a program would load. Nothing of the program or of them is run to find out.
class Libraries {
 public:
  /// `library_path` takes the place of LD_LIBRARY_PATH. A script or a static executable has no libraries.
  Libraries(const std::filesystem::path& file, const std::string& library_path);

  /// The path of a library whose name begins so, or an empty one.
  std::filesystem::path find(const std::string& prefix) const;
  bool has(const std::string& prefix) const { return !find(prefix).empty(); }

  /// Each library's path, by its name.
  const std::map<std::string, std::filesystem::path>& paths() const { return paths_; }

  /// The dynamic loader's words, if a library or a symbol version is missing.
  const std::string& load_error() const { return load_error_; }

 private:
  std::map<std::string, std::filesystem::path> paths_;
  std::string load_error_;
};

}  // namespace weft::cli
