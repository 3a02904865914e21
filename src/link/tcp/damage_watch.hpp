#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "link/options.hpp"

namespace weft::link::tcp {

/// Tells a network that damages a record now and then from one that lets none through. A *run* is how many connections
/// in a row have ended in damage and brought nothing. Each side tells the other its run when the session resumes.
class DamageWatch {
 public:
  /// `taken` is how many of the session's bytes have come through.
  void on_damage(Time now, uint64_t taken) {
    run_ = run(taken) + 1;
    taken_at_damage_ = taken;
    last_damage_ = now;
    is_news_ = true;
  }
  uint32_t run(uint64_t taken) const { return taken == taken_at_damage_ ? run_ : 0; }
  void on_resume(uint64_t taken, uint32_t peers_run) {
    longest_run_ = std::max(run(taken), peers_run);
    has_peer_seen_any_ |= peers_run != 0;
  }

  /// True once for each damaged record.
  bool take_news() { return std::exchange(is_news_, false); }
  /// Lanes wait this long, so that a faulty rail cannot keep breaking a main connection that works.
  bool is_recent(Time now) const { return now < last_damage_ + 1s; }
  /// The cause may be a program that writes to a buffer while it is being sent.
  bool has_peer_seen_any() const { return has_peer_seen_any_; }
  /// Another route had better be tried.
  bool is_repeated() const { return longest_run_ >= 2; }
  /// With the pause of each such dial, this takes at least 5 s.
  bool is_hopeless() const { return longest_run_ >= 256; }

 private:
  uint64_t taken_at_damage_ = 0;
  Time last_damage_{};
  uint32_t run_ = 0;
  uint32_t longest_run_ = 0;  ///< Of both sides, as of the last resume.
  bool is_news_ = false;
  bool has_peer_seen_any_ = false;
};

}  // namespace weft::link::tcp
