#pragma once

#include <algorithm>
#include <cassert>
#include <utility>

#include "core/protocol/wire.hpp"

namespace weft::core {

/// Flow control as a sender sees it: what one peer lets it send eagerly, and whether it has been paused.
class SendCredit {
 public:
  /// What to do with a message that the credit does not cover.
  enum class Shortage {
    ask,         ///< Send want_credit, and wait for the reply.
    wait,        ///< That has been sent already.
    rendezvous,  ///< The peer had no more to give, so the payload stays here until it is wanted.
  };

  bool is_paused() const { return is_paused_; }
  bool covers(size_t bytes) const { return bytes <= bytes_; }
  void spend(size_t bytes) {
    assert(covers(bytes));
    bytes_ -= bytes;
  }

  Shortage on_shortage() {
    return rendezvous_until_asking_ > 0      ? Shortage::rendezvous
           : std::exchange(has_asked_, true) ? Shortage::wait
                                             : Shortage::ask;
  }
  void on_rendezvous_instead() { --rendezvous_until_asking_; }

  void set_paused(bool is_paused) { is_paused_ = is_paused; }
  /// A credit frame has come. The next message, if one is waiting, has `next_bytes`.
  void on_credit(const wire::Header& header, size_t next_bytes) {
    const bool is_reply = (header.flags & wire::is_reply) != 0;
    bytes_ += header.count;
    has_asked_ = has_asked_ && !is_reply;
    rendezvous_until_asking_ = is_reply && !covers(next_bytes) ? rendezvous_between_asks : 0;
  }
  /// Gives up the credit beyond `share`, and returns how much that was.
  uint32_t surrender(size_t share) {
    const size_t surplus = std::min<size_t>(bytes_ - std::min(bytes_, share), UINT32_MAX);
    bytes_ -= surplus;
    return static_cast<uint32_t>(surplus);
  }

 private:
  // While the peer's budget is spent, asking again for each message would add a round trip to each.
  static constexpr int rendezvous_between_asks = 64;

  size_t bytes_ = 0;
  bool is_paused_ = false;
  bool has_asked_ = false;
  int rendezvous_until_asking_ = 0;
};

}  // namespace weft::core
