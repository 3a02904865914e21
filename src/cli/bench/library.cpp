#include "cli/bench/library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>

#include "cli/installation.hpp"

namespace weft::cli::bench {
namespace {

template <typename Function>
Function* find(void* handle, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(handle, name));
}

Library load() {
  ::unsetenv("FI_PROVIDER");
  auto folders = provider_library().parent_path().string();
  if (const char* inherited = std::getenv("FI_PROVIDER_PATH")) {
    folders += fmt::format(":{}", inherited);
  }
  ::setenv("FI_PROVIDER_PATH", folders.c_str(), 1);

  void* const handle = ::dlopen("libfabric.so.1", RTLD_NOW | RTLD_GLOBAL);
  if (handle == nullptr) {
    throw std::runtime_error(fmt::format("cannot load libfabric: {}", ::dlerror()));
  }
  // The PSM libraries, which libfabric may bring along, catch these and leave backtrace files in the working folder.
  for (const int signal : {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT}) {
    std::signal(signal, SIG_DFL);
  }
  // The first query sets up every provider, which in libfabric 1.17 reads all of /proc/kallsyms twice.
  // Making it here spares each forked run that time.
  fi_param* parameters = nullptr;
  int count = 0;
  if (find<decltype(fi_getparams)>(handle, "fi_getparams")(&parameters, &count) == 0 && count > 0) {
    find<decltype(fi_freeparams)>(handle, "fi_freeparams")(parameters);
  }
  const auto version = find<decltype(fi_version)>(handle, "fi_version")();
  return {
      find<decltype(fi_getinfo)>(handle, "fi_getinfo"),   find<decltype(fi_dupinfo)>(handle, "fi_dupinfo"),
      find<decltype(fi_freeinfo)>(handle, "fi_freeinfo"), find<decltype(fi_fabric)>(handle, "fi_fabric"),
      find<decltype(fi_strerror)>(handle, "fi_strerror"), fmt::format("{}.{}", FI_MAJOR(version), FI_MINOR(version))};
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

}  // namespace weft::cli::bench
