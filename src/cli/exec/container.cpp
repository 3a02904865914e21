#include "cli/exec/container.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>

#include "cli/settings.hpp"
#include "os/environment.hpp"

namespace weft::cli::exec {
namespace {

namespace fs = std::filesystem;

bool is_hidden_from(const fs::path& library, const fs::path& process) {
  std::error_code ignored;
  const auto root = process / "root";
  // A process that has ended, or that may not be looked at, proves nothing.
  if (!fs::exists(root / ".", ignored)) {
    return false;
  }
  for (const auto& folder : provider_path_entries(os::from_environment("FI_PROVIDER_PATH"))) {
    if (fs::exists(fs::symlink_status(root / fs::path(folder).relative_path() / library.filename(), ignored))) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool is_container_runtime(const fs::path& program) {
  constexpr std::array runtimes = {"apptainer", "singularity", "bwrap", "ch-run", "chroot", "enroot", "shifter"};
  return std::find(runtimes.begin(), runtimes.end(), program.filename().string()) != runtimes.end();
}

void search_image_folders() {
  auto path = os::from_environment("FI_PROVIDER_PATH");
  for (const char* prefix : {"/usr/local", "/usr"}) {
    for (const char* libraries : {"lib/" WEFT_LIBRARY_ARCHITECTURE, "lib64", "lib"}) {
      path += fmt::format(":{}/{}/libfabric", prefix, libraries);
    }
  }
  setenv("FI_PROVIDER_PATH", path.c_str(), 1);
}

// Only the leaves count: a runtime's own helpers may sit in a tree that is neither the host's nor the image's.
bool is_hidden_from_descendant(const fs::path& library, pid_t ancestor) {
  const auto process = fs::path("/proc") / std::to_string(ancestor);
  bool is_leaf = true;
  std::error_code ignored;
  for (fs::directory_iterator thread(process / "task", ignored), end; thread != end; thread.increment(ignored)) {
    std::ifstream children(thread->path() / "children");
    for (pid_t child = 0; children >> child; is_leaf = false) {
      if (is_hidden_from_descendant(library, child)) {
        return true;
      }
    }
  }
  return is_leaf && is_hidden_from(library, process);
}

std::string binding_advice(const fs::path& library) {
  return fmt::format("bind {0} into it (bwrap --ro-bind {0} {0}, apptainer exec --bind {0}), or install weft there",
                     library.parent_path().string());
}

}  // namespace weft::cli::exec
