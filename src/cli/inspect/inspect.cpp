#include "cli/inspect/inspect.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "cli/inspect/collect.hpp"
#include "cli/inspect/output.hpp"
#include "cli/inspect/survey.hpp"
#include "cli/limits.hpp"
#include "cli/message.hpp"

namespace weft::cli::inspect {
namespace {

constexpr const char* usual_causes =
    "it may not have reached MPI_Init, or may use another provider (start it with weft exec)";

std::string explain_absence(pid_t pid) {
  const auto folder = fmt::format("/proc/{}", pid);
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0) {
    return fmt::format("there is no process {} on this node", pid);
  }
  if (status.st_uid != geteuid() && geteuid() != 0) {
    return fmt::format("process {} belongs to uid {}, and weft answers only that user and root", pid, status.st_uid);
  }
  std::error_code hidden;
  const auto network = std::filesystem::read_symlink(folder + "/ns/net", hidden);
  if (!hidden && network != std::filesystem::read_symlink("/proc/self/ns/net")) {
    return fmt::format("process {0} is in another network namespace; run: nsenter -t {0} -n weft inspect {0}", pid);
  }
  return fmt::format("process {} and its descendants have no weft endpoint; {}", pid, usual_causes);
}

std::string explain_absence(const Options& options) {
  return options.pid ? explain_absence(*options.pid)
                     : fmt::format("no job{} on this node has a weft endpoint; {}", geteuid() != 0 ? " of yours" : "",
                                   usual_causes);
}

int show_jobs(const Options& options, const std::function<bool(pid_t)>& wanted, os::Duration patience) {
  const auto jobs = survey_jobs(wanted, patience);
  if (!jobs) {
    return 0;
  }
  const bool is_written = write_output(options.json ? as_json(*jobs) : as_text(*jobs));
  if (jobs->empty()) {
    say(explain_absence(options));
  }
  return is_written && !jobs->empty() ? 0 : 1;
}

}  // namespace

int run(const Options& options) {
  raise_to_hard_limit(RLIMIT_NOFILE);
  const auto wanted = [&](pid_t pid) { return !options.pid || descends_from(pid, *options.pid); };
  const auto patience = std::chrono::ceil<os::Duration>(std::chrono::duration<double>(options.timeout_seconds));
  if (options.job) {
    return show_jobs(options, wanted, patience);
  }
  const auto processes = collect(find_sockets(), wanted, patience);
  const bool is_written = write_output(options.json ? as_json(processes) : as_text(processes));
  if (processes.empty()) {
    say(explain_absence(options));
    return 1;
  }
  const auto answered = [](const Process& process) { return process.status == Process::Status::answered; };
  return is_written && std::all_of(processes.begin(), processes.end(), answered) ? 0 : 1;
}

}  // namespace weft::cli::inspect
