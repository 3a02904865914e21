#include "cli/exec/ptracer.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "os/environment.hpp"

namespace weft::cli::exec {
namespace {

pid_t ptracer = 0;

struct Ancestor {
  std::string program;
  pid_t parent = 0;
};

// A launcher has many names that are links to one file. Another user's file is hidden, as slurmstepd's is.
Ancestor ancestor_at(pid_t pid) {
  Ancestor ancestor;
  std::ifstream status(fmt::format("/proc/{}/status", pid));
  for (std::string line; std::getline(status, line);) {
    std::string_view value = line;
    if (const std::string_view field = os::take_until(value, '\t'); field == "Name:") {
      ancestor.program = value;
    } else if (field == "PPid:") {
      ancestor.parent = os::to_number(value).value_or(0);
    }
  }
  std::error_code hidden;
  const auto file = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), hidden);
  ancestor.program = hidden ? ancestor.program : file.filename().string();
  return ancestor;
}

/// Nothing if the program is no launcher's daemon.
std::optional<bool> serves_only_this_job(std::string_view program) {
  if (program == "orterun" || program == "orted" || program == "hydra_pmi_proxy") {
    return true;
  }
  if (program == "prte" || program == "prted") {
    // The namespace has the name of the command that started the daemons. Those of `prte` stay for further jobs.
    return os::from_environment("PMIX_NAMESPACE").starts_with("prterun-");
  }
  if (program.starts_with("slurmstepd")) {
    // A step with a terminal is a shell, and a batch script has no tasks.
    return os::number_from_environment("SLURM_STEP_NUM_TASKS").value_or(0) > 1 &&
           os::from_environment("SLURM_PTY_PORT").empty();
  }
  return std::nullopt;
}

}  // namespace

void choose_ptracer() {
  for (pid_t pid = getppid(); pid > 1;) {
    const Ancestor ancestor = ancestor_at(pid);
    if (const auto is_suitable = serves_only_this_job(ancestor.program)) {
      ptracer = *is_suitable ? pid : 0;
      return;
    }
    pid = ancestor.parent;
  }
}

// Without Yama the call fails, and is not needed.
void name_ptracer() {
  if (ptracer != 0) {
    prctl(PR_SET_PTRACER, static_cast<unsigned long>(ptracer), 0UL, 0UL, 0UL);
  }
}

}  // namespace weft::cli::exec
