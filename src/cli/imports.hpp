#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "cli/program.hpp"

namespace weft::cli {

/// The MPI functions that a program and the libraries that it links can call, whether from C or from Fortran.
class MpiImports {
 public:
  /// A script or a static executable has none.
  explicit MpiImports(const Program& program);

  /// `function` is in lower case, without "mpi_": "bsend_init".
  bool has(const std::string& function) const;
  bool loads_plugins() const { return loads_plugins_; }

 private:
  void add(const std::filesystem::path& binary);

  std::set<std::string> names_;
  bool loads_plugins_ = false;
};

}  // namespace weft::cli
