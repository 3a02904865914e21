#include "runtime/job_watch.hpp"

#include <unistd.h>

#include <thread>

#include "core/diagnostics/waits.hpp"
#include "os/error.hpp"
#include "os/idler.hpp"
#include "os/job.hpp"
#include "os/log.hpp"
#include "os/process.hpp"
#include "runtime/endpoint_group.hpp"

namespace weft::runtime {
namespace {

using namespace std::chrono_literals;

constexpr os::Duration look_interval = 1s;
// A job that is killed leaves the counts of the last report, which is at most an eighth of its time ago.
constexpr os::Duration report_interval_min = 250ms;
constexpr os::Duration report_interval_max = 10s;
constexpr os::Duration report_time_max = 500ms;

}  // namespace

JobWatch::JobWatch(link::Service& service, const Groups& groups)
    : Task(service), groups_(groups), began_(os::Clock::now()), last_poll_(began_) {
  if (os::rank_in_job() || is_reporting()) {
    post();
  }
}

uint64_t JobWatch::count_polls() const {
  uint64_t polls = 0;
  for (const auto& group : groups_) {
    for (const auto& context : group->contexts()) {
      polls += context->worker()->polls();
    }
  }
  return polls;
}

void JobWatch::run(os::Time now) {
  if (const uint64_t polls = count_polls(); std::exchange(polls_, polls) != polls) {
    last_poll_ = now;
  }
  if (now >= next_report_) {
    std::vector<const EndpointGroup*> groups(groups_.size());
    std::transform(groups_.begin(), groups_.end(), groups.begin(), [](const auto& group) { return group.get(); });
    report(groups);
    next_report_ =
        is_reporting() ? now + std::clamp((now - began_) / 8, report_interval_min, report_interval_max) : os::never;
  }
  run_at(std::min(now + look_interval, next_report_));
}

os::Text JobWatch::describe(const std::array<uint8_t, 32>& auth) const {
  constexpr size_t name_bytes_max = 40;
  core::Waits waits;
  const link::Credentials* own = nullptr;
  for (const auto& group : groups_) {
    if (group->port->credentials().auth == auth) {
      own = &group->port->credentials();
      std::for_each(group->contexts().begin(), group->contexts().end(),
                    [&](const auto& context) { waits.add(*context); });
    }
  }
  if (own == nullptr) {
    return os::Text();
  }
  std::string name = own->process.substr(0, name_bytes_max);
  std::replace(name.begin(), name.end(), ' ', '_');
  const bool is_away = count_polls() == polls_ && !waits.has_sleeper();
  return os::Text("rank=", own->place.rank, " job=", os::Hex{own->place.job}, " name=", name,
                  " away=", is_away ? (os::Clock::now() - last_poll_) / 1s : 0, " ", waits.describe());
}

bool JobWatch::is_reporting() { return std::getenv(report_listener_variable) != nullptr; }

void JobWatch::report(const std::vector<const EndpointGroup*>& groups) try {
  const char* const name = std::getenv(report_listener_variable);
  if (name == nullptr) {
    return;
  }
  std::string text(
      os::Text("process pid=", getpid(), " waiting_ms=", os::milliseconds(os::Idler::waiting_time())).view());
  text += '\n';
  for (const EndpointGroup* const group : groups) {
    group->tally(text);
  }
  text += "end\n";
  const os::Socket socket = os::Socket::connect_local(name);
  link::Bytes unsent = std::as_bytes(std::span(text));
  for (const os::Time deadline = os::Clock::now() + report_time_max;
       socket.neighbour().same_user && os::Clock::now() < deadline; std::this_thread::sleep_for(1ms)) {
    const os::Io io = socket.write(unsent, {});
    if ((unsent = unsent.subspan(io.bytes)).empty() || io.broken()) {
      return;
    }
  }
} catch (const std::exception& error) {
  os::inform("cannot give `weft exec --report` its counts: ", error.what());
}

}  // namespace weft::runtime
