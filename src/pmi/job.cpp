#include "pmi/job.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace weft::pmi {
namespace {

class LoneJob final : public Job {
 public:
  LoneJob() { place_.id = std::to_string(getpid()); }

  std::vector<std::string> allgather(std::string_view bytes) override { return {std::string(bytes)}; }
  void send_abort(int /*status*/, const std::string& /*reason*/) override {}
  void finalize() override {}
};

bool has_unread_output(int fd) {
  struct stat status {};
  int bytes = 0;
  return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) && ioctl(fd, FIONREAD, &bytes) == 0 && bytes > 0;
}

}  // namespace

std::unique_ptr<Job> Job::join(const Launcher& launcher) {
  if (launcher.offers(Protocol::pmi1)) {
    return join_by_wire();
  }
  if (launcher.offers(Protocol::pmix)) {
    return join_by_pmix();
  }
  return std::make_unique<LoneJob>();
}

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

void Job::abort(int status, const std::string& reason) {
  // Hydra drops what it has not yet read of a rank's output, which is where the cause is.
  for (int tries = 0; tries < 200 && (has_unread_output(STDOUT_FILENO) || has_unread_output(STDERR_FILENO)); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  send_abort(status, reason);
}

void Job::missing_contribution(int rank) {
  throw MissingContribution("rank " + std::to_string(rank) +
                            " talks to the launcher directly while this rank is bridged; start every rank with "
                            "`weft exec --pmi all`, or every rank with `weft exec --pmi none`");
}

}  // namespace weft::pmi
