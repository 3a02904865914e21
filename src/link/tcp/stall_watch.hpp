#pragma once

#include <algorithm>
#include <utility>

#include "link/options.hpp"
#include "os/socket.hpp"

namespace weft::link::tcp {

/// Tells within about a second that a socket's network has stopped carrying, where another may be tried. SilenceWatch
/// takes longer, and judges the peer. A slow or congested network still brings acknowledgements, and a stopped peer's
/// kernel still answers probes of its window.
class StallWatch {
 public:
  static constexpr Duration interval = 100ms;

  bool is_due(Time now) const { return now >= next_look_; }
  /// Takes one look, and returns for how long the socket has been stalled if that is too long. Otherwise zero.
  Duration look(Time now, const os::Health& health, const Options& options) {
    // A process that was itself stopped has missed the answers.
    const bool has_missed_looks = now - std::exchange(next_look_, now + interval) > 5 * interval;
    const bool is_window_shut = std::exchange(held_by_peer_, health.held_by_peer) != health.held_by_peer;
    const bool waits = health.unacknowledged_bytes != 0 && (!is_window_shut || health.unanswered);
    waiting_since_ = !waits ? os::never : has_missed_looks ? now : std::min(waiting_since_, now);
    const Duration stall = waits ? std::min(now - waiting_since_, health.silence) : Duration::zero();
    // Linux answers at most one probe in half a second, and the next may come twice as much later.
    const Duration patience = is_window_shut ? 1300ms : std::min<Duration>(800ms, options.doubt());
    return stall > patience + 2 * health.round_trip ? stall : Duration::zero();
  }

 private:
  Time next_look_{};
  Time waiting_since_ = os::never;
  Duration held_by_peer_{};
};

}  // namespace weft::link::tcp
