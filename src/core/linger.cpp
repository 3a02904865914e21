#include "core/linger.hpp"

#include <utility>

#include "os/log.hpp"

namespace weft::core {
namespace {

using namespace std::chrono_literals;

constexpr os::Duration standstill_max = 15min;
constexpr os::Duration long_wait = 5s;
// A farewell that is not acknowledged by then is in the peer's socket all the same.
constexpr os::Duration farewell_wait = 250ms;

}  // namespace

bool Linger::goes_on(os::Time now, const Debt& debt) {
  if (debt.kind != kind_ || debt.delivered != delivered_) {
    kind_ = debt.kind;
    delivered_ = debt.delivered;
    moved_ = now;
  }
  has_run_out_ = limit_ ? now - began_ >= *limit_ : now - moved_ >= standstill_max;
  if (has_run_out_ || debt.kind != Debt::Kind::frames) {
    return !has_run_out_ && debt.kind == Debt::Kind::farewells && now - moved_ < farewell_wait;
  }
  if (now - began_ >= long_wait && !std::exchange(has_told_, true)) {
    os::alert("closing waits for ", debt.first_peer,
              debt.peers > 1 ? os::Text(" and ", debt.peers - 1, " more") : os::Text(),
              " to take what was sent; FI_WEFT_LINGER limits the wait");
  }
  return true;
}

os::Text Linger::excuse() const {
  if (!has_run_out_) {
    return os::Text("this process is exiting after a failure, and waits no longer");
  }
  return limit_ ? os::Text("it has not taken everything in ", os::milliseconds(*limit_), " ms (FI_WEFT_LINGER)")
                : os::Text("it has taken nothing for ", standstill_max / 1min, " minutes (FI_WEFT_LINGER)");
}

}  // namespace weft::core
