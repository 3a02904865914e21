#include "runtime/first_cause.hpp"

#include <unistd.h>

#include <atomic>
#include <functional>
#include <thread>

#include "os/environment.hpp"
#include "os/error.hpp"
#include "os/log.hpp"
#include "os/socket.hpp"
#include "runtime/setting_values.hpp"

namespace weft::runtime {
namespace {

using namespace std::chrono_literals;

// A launcher has ended the job by then, if rank 0 has failed too.
constexpr auto wait_for_rank_zero = 2s;
// The launcher would end the rank that is going to speak as soon as another had failed.
constexpr auto wait_for_speaker = 3s;

bool is_wanted() try { return parse_switch(os::from_environment("FI_WEFT_WARN")); } catch (const os::Error&) {
  return false;
}

int rank_in_job() {
  return os::number_from_environment("PMIX_RANK").value_or(os::number_from_environment("PMI_RANK").value_or(0));
}

}  // namespace

void tell_first_cause(const std::exception& error) {
  static std::atomic<bool> has_told = false;
  if (!is_wanted() || has_told.exchange(true)) {
    return;
  }
  // Of the other ranks, the first on each node to bind a name for this error speaks for that node.
  os::Socket claim;
  if (rank_in_job() != 0) {
    try {
      claim = os::Socket::listen_local(
          os::Text("weft-cause-", getuid(), "-", os::Hex{std::hash<std::string_view>()(error.what())}).view());
    } catch (const os::Error& refusal) {
      if (refusal.code() == EADDRINUSE) {
        std::this_thread::sleep_for(wait_for_speaker);
        return;
      }
    }
    std::this_thread::sleep_for(wait_for_rank_zero);
  }
  os::alert(error.what());
}

}  // namespace weft::runtime
