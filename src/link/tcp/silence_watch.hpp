#pragma once

#include <utility>

#include "link/options.hpp"
#include "os/socket.hpp"

namespace weft::link::tcp {

/// Works out for how long a peer's host has owed this socket an answer.
class SilenceWatch {
 public:
  /// `can_probe` is false if the peer cannot be dialled, as behind NAT.
  SilenceWatch(Time now, bool can_probe) : last_check_(now), can_probe_(can_probe) {}

  void on_new_socket(Time now) {
    waiting_since_ = os::never;
    excused_until_ = now;
  }
  /// The peer has acknowledged the session's bytes up to one position, and frames up to a later one are out.
  void on_unacknowledged(Time now, uint64_t acknowledged, uint64_t sent) {
    if (waiting_since_ == os::never || acknowledged >= waited_for_) {
      waiting_since_ = now;
      waited_for_ = sent;
    }
  }
  /// Comes with every check, also while there is no socket. If this process was stopped since the last one, the socket
  /// may have been reset meanwhile, and a socket like that hears nothing.
  void on_check(Time now, const Options& options) {
    excused_until_ = now - std::exchange(last_check_, now) > options.doubt() ? now : excused_until_;
  }

  Duration measure(Time now, const os::Health& health, const Options& options) {
    Time last_heard = now - health.silence + options.keepalive();
    if (health.unacknowledged_bytes != 0) {
      last_heard = std::max(now - health.silence, waiting_since_ != os::never ? waiting_since_ : Time{});
      if (!health.unanswered && !can_probe_) {
        excused_until_ =
            now;  // The peer's window is shut and its kernel has answered, and there is no other way to ask.
      }
    }
    return now - std::max(last_heard, excused_until_);
  }

 private:
  Time waiting_since_ = os::never;  ///< Since when the peer has owed an acknowledgement of `waited_for_`.
  uint64_t waited_for_ = 0;
  Time last_check_;
  Time excused_until_{};  ///< Silence before this says nothing about the peer.
  bool can_probe_;
};

}  // namespace weft::link::tcp
