#include "cli/libfabric.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <csignal>
#include <span>
#include <stdexcept>

namespace weft::cli {
namespace {

Libfabric loaded;

template <typename Function>
void find(Function*& function, void* handle, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(handle, name));
}

}  // namespace

void Libfabric::load(const std::string& name) {
  void* const handle = dlopen(name.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (handle == nullptr) {
    throw std::runtime_error(dlerror());
  }
  // The PSM libraries, which libfabric may bring along, catch these and leave backtrace files in the working folder.
  for (const int signal : {SIGABRT, SIGBUS, SIGILL, SIGINT, SIGSEGV, SIGTERM}) {
    std::signal(signal, SIG_DFL);
  }
  find(loaded.version, handle, "fi_version");
  if (loaded.version == nullptr) {
    throw std::runtime_error(name + " has no fi_version");
  }
  find(loaded.getinfo, handle, "fi_getinfo");
  find(loaded.dupinfo, handle, "fi_dupinfo");
  find(loaded.freeinfo, handle, "fi_freeinfo");
  find(loaded.fabric, handle, "fi_fabric");
  find(loaded.strerror, handle, "fi_strerror");
  find(loaded.getparams, handle, "fi_getparams");
  find(loaded.freeparams, handle, "fi_freeparams");
}

std::vector<std::string> Libfabric::variables() const {
  fi_param* parameters = nullptr;
  int count = 0;
  std::vector<std::string> names;
  if (getparams(&parameters, &count) == 0 && count > 0) {
    for (const auto& parameter : std::span(parameters, static_cast<size_t>(count))) {
      names.emplace_back(parameter.name);
    }
    freeparams(parameters);
  }
  return names;
}

const Libfabric& libfabric() { return loaded; }

std::string version_text(uint32_t version) { return fmt::format("{}.{}", FI_MAJOR(version), FI_MINOR(version)); }

}  // namespace weft::cli
