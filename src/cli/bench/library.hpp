#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <string>

namespace weft::cli::bench {

/// The functions that libfabric exports. It is loaded on first use, not linked, because some builds of it spend
/// 200 ms in their constructors, which every `weft exec` would pay.
struct Library {
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  decltype(&fi_strerror) strerror;
  /// As "2.6".
  std::string version;
};

/// The first call also points libfabric at the provider of this installation, and clears FI_PROVIDER.
const Library& library();

}  // namespace weft::cli::bench
