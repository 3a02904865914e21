#include "pmi/job.hpp"

#include <sys/utsname.h>
#include <unistd.h>

namespace weft::pmi {
namespace {

class LoneJob final : public Job {
 public:
  LoneJob() { place_.id = std::to_string(getpid()); }

  std::vector<std::string> allgather(std::string_view bytes) override { return {std::string(bytes)}; }
  void abort(int /*status*/, const std::string& /*reason*/) override {}
  void finalize() override {}
};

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

std::vector<std::string> Job::hosts() { return allgather(host_name()); }

void Job::missing_contribution(int rank) {
  throw Error("rank " + std::to_string(rank) +
              " talks to the launcher directly while this rank is bridged; start every rank with "
              "`weft exec --pmi all`, or every rank with `weft exec --pmi none`");
}

}  // namespace weft::pmi
