#include "cli/inspect/inspect.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "cli/inspect/collect.hpp"
#include "cli/inspect/output.hpp"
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
  if (status.st_uid != geteuid()) {
    return fmt::format("process {} belongs to uid {}, and weft answers only that user", pid, status.st_uid);
  }
  std::error_code hidden;
  const auto network = std::filesystem::read_symlink(folder + "/ns/net", hidden);
  if (!hidden && network != std::filesystem::read_symlink("/proc/self/ns/net")) {
    return fmt::format("process {0} is in another network namespace; run: nsenter -t {0} -n weft inspect {0}", pid);
  }
  return fmt::format("process {} and its descendants have no weft endpoint; {}", pid, usual_causes);
}

}  // namespace

int run(const Options& options) {
  const auto wanted = [&](pid_t pid) { return !options.pid || descends_from(pid, *options.pid); };
  const auto patience = std::chrono::ceil<os::Duration>(std::chrono::duration<double>(options.timeout_seconds));
  const auto processes = collect(find_sockets(), wanted, patience);
  fmt::print("{}", options.json ? as_json(processes) : as_text(processes));
  if (processes.empty()) {
    say(options.pid ? explain_absence(*options.pid)
                    : fmt::format("no job of yours on this node has a weft endpoint; {}", usual_causes));
    return 1;
  }
  const auto answered = [](const Process& process) { return process.status == Process::Status::answered; };
  return std::all_of(processes.begin(), processes.end(), answered) ? 0 : 1;
}

}  // namespace weft::cli::inspect
