#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <string>
#include <vector>

namespace weft::cli {

/// The functions that libfabric exports. The command does not link it: the one to examine is the program's, and some
/// builds of it spend 200 ms in their constructors, which every `weft exec` would pay.
struct Libfabric {
  static constexpr const char* soname = "libfabric.so.1";
  static constexpr uint32_t api_version = FI_VERSION(1, 17);

  /// Loads one libfabric for this process, for good. Throws the loader's reason if it cannot.
  static void load(const std::string& name = soname);

  /// The names of all providers' variables. The first query sets the providers up, from the environment as it is then.
  std::vector<std::string> variables() const;

  decltype(&fi_version) version = nullptr;
  decltype(&fi_getinfo) getinfo = nullptr;
  decltype(&fi_dupinfo) dupinfo = nullptr;
  decltype(&fi_freeinfo) freeinfo = nullptr;
  decltype(&fi_fabric) fabric = nullptr;
  decltype(&fi_strerror) strerror = nullptr;
  decltype(&fi_getparams) getparams = nullptr;
  decltype(&fi_freeparams) freeparams = nullptr;
};

/// The one that has been loaded.
const Libfabric& libfabric();

/// A version of libfabric or of a provider, as "2.6".
std::string version_text(uint32_t version);

}  // namespace weft::cli
