#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace weft::cli {

/// The MPI functions that an executable takes from its libraries, whether from C or from Fortran.
class MpiImports {
 public:
  /// A script or a static executable has none.
  explicit MpiImports(const std::filesystem::path& executable);

  /// `function` is in lower case, without "mpi_": "bsend_init".
  bool has(const std::string& function) const;

 private:
  std::set<std::string> names_;
};

}  // namespace weft::cli
