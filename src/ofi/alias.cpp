// libgni-fi.so and libtcp-fi.so: each registers weft under the name of a provider that it replaces, WEFT_ALIAS. They
// are libraries of their own because libfabric takes one provider from each.
#include <dlfcn.h>

#include <filesystem>

#include "ofi/provider.hpp"

// Any address in this library tells where it is installed.
static const char anchor = 0;

extern "C" [[gnu::visibility("default")]] fi_provider* fi_prov_ini() {
  Dl_info self{};
  dladdr(&anchor, &self);
  const auto path = std::filesystem::path(self.dli_fname).parent_path() / "../../libfabric/libweft-fi.so";
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  auto* const initialise =
      reinterpret_cast<fi_provider* (*)()>(library != nullptr ? dlsym(library, "fi_prov_ini") : nullptr);
  return initialise != nullptr ? &reinterpret_cast<weft::ofi::Providers*>(initialise())->WEFT_ALIAS : nullptr;
}
