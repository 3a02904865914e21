#include "runtime/alerts.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <boost/container_hash/hash.hpp>
#include <cstdio>
#include <mutex>
#include <thread>
#include <utility>

#include "os/environment.hpp"
#include "os/error.hpp"
#include "os/job.hpp"
#include "os/process.hpp"
#include "os/socket.hpp"
#include "runtime/setting_values.hpp"
#include "runtime/site_file.hpp"

namespace weft::runtime {
namespace {

using namespace std::chrono_literals;

// A launcher has ended the job by then, if rank 0 has failed too.
constexpr auto wait_for_rank_zero = 2s;
// The launcher would end the rank that is going to speak as soon as another had failed.
constexpr auto wait_for_speaker = 3s;
// After this long, the same words may tell of another event.
constexpr auto alert_period = 10s;

bool is_wanted() try {
  const auto given = find_setting("FI_WEFT_WARN", read_site_file());
  return given && parse_switch(given->value);
} catch (const os::Error&) {
  return true;  // This very value, or the file, is the cause.
}

/// Tells alerts of different jobs or causes apart. Words with digits are left out, since they name peers and counts.
size_t kind_of(std::string_view text) {
  const char* const job = std::getenv("PMIX_NAMESPACE");
  size_t kind = job != nullptr
                    ? std::hash<std::string_view>()(job)
                    : static_cast<size_t>(os::number_from_environment(launcher_pid_variable).value_or(getppid()));
  while (!text.empty()) {
    if (const auto word = os::take_until(text, ' '); word.find_first_of("0123456789") == std::string_view::npos) {
      boost::hash_combine(kind, std::hash<std::string_view>()(word));
    }
  }
  return kind;
}

/// The first process of a node to bind a socket named after an alert prints it. Empty if another has done so.
std::optional<os::Socket> claim(size_t kind) try {
  return os::Socket::listen_local(os::Text("weft-alert-", getuid(), "-", os::Hex{kind}).view());
} catch (const os::Error& refusal) {
  return refusal.code() == EADDRINUSE ? std::nullopt : std::optional(os::Socket());
}

// A process that is out of descriptors needs one to claim its alert, so it holds either its last claim or a spare. They
// must outlast the exit handlers, which may take a while.
struct Claims {
  std::mutex mutex;
  size_t last_kind = 0;
  os::Socket last;
  os::Descriptor spare;

  void set_aside() { spare = os::Descriptor(eventfd(0, EFD_CLOEXEC)); }
};
Claims& claims = *new Claims;

bool speaks_for_node(const os::Text& text) try {
  size_t kind = kind_of(text.view());
  boost::hash_combine(kind, std::chrono::steady_clock::now().time_since_epoch() / alert_period);
  const std::lock_guard lock(claims.mutex);
  if (std::exchange(claims.last_kind, kind) == kind) {
    return false;
  }
  claims.last = {};
  claims.spare.close();
  std::optional<os::Socket> socket = claim(kind);
  if (socket) {
    claims.last = std::move(*socket);
  } else {
    claims.set_aside();
  }
  return socket.has_value();
} catch (const std::bad_alloc&) {
  return true;
}

void tell_launcher() try {
  if (const char* const name = std::getenv(failure_listener_variable)) {
    os::Socket::connect_local(name);
  }
} catch (const os::Error&) {
  return;  // It has ended.
}

}  // namespace

void prepare_alerts() {
  static std::once_flag once;
  std::call_once(once, [] {
    const std::lock_guard lock(claims.mutex);
    if (is_wanted() && os::rank_in_job()) {
      claims.set_aside();
    }
  });
}

bool print_if_alert(os::Severity severity, const os::Text& text) {
  const bool is_job_alert = severity == os::Severity::job_alert;
  if (is_job_alert) {
    tell_launcher();
  }
  if (severity == os::Severity::alert || (is_job_alert && (!os::rank_in_job() || speaks_for_node(text)))) {
    std::fprintf(stderr, "weft: %s: %s\n", os::process_name().c_str(), text.c_str());
  }
  return severity == os::Severity::alert || is_job_alert;
}

void tell_first_cause(const std::exception& error) {
  static std::atomic<bool> has_told = false;
  if (!is_wanted() || has_told.exchange(true)) {
    return;
  }
  tell_launcher();
  if (os::rank_in_job().value_or(0) != 0) {
    const std::optional<os::Socket> socket = claim(kind_of(error.what()));
    std::this_thread::sleep_for(socket ? wait_for_rank_zero : wait_for_speaker);
    if (!socket) {
      return;
    }
  }
  os::alert(error.what());
  // The job is about to be aborted, and Hydra drops the output that it has not forwarded by then.
  std::this_thread::sleep_for(std::chrono::milliseconds(os::rank_in_job() ? 300 : 0));
}

}  // namespace weft::runtime
