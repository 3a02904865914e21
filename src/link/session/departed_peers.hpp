#pragma once

#include <map>
#include <set>

#include "link/session/session.hpp"

namespace weft::link {

/// The little that has to be remembered of sessions that have been freed: which are severed or may yet be, and which
/// peers closed.
class DepartedPeers {
 public:
  /// Throws if there is no memory.
  void remember(const Session& session) {
    if (session.is_severed()) {
      severed_[session.key()] = session.losses;
    } else if (session.losses.is_unproven) {
      unproven_.insert(session.key());
    } else if (session.state() == SessionState::closed) {
      if (closed_.size() >= closed_max) {
        closed_.erase(closed_.begin());  // Identities are random, so this is any one.
      }
      closed_.insert(session.key());
    }
  }

  /// Gives a new session whatever is remembered of its peer.
  void recall(Session& session) {
    if (const auto severed = severed_.extract(session.key())) {
      session.restore(SessionState::severed);
      session.losses = severed.mapped();
    } else if (unproven_.erase(session.key()) != 0) {
      session.losses.is_unproven = true;
    } else if (closed_.erase(session.key()) != 0) {
      session.restore(SessionState::closed);
    }
  }

  bool is_severed(PeerKey key) const { return severed_.contains(key); }

 private:
  // A peer that has closed and is not among these is taken for dead if it is addressed again.
  static constexpr size_t closed_max = 16384;

  std::map<PeerKey, LossHistory> severed_;
  std::set<PeerKey> unproven_;
  std::set<PeerKey> closed_;
};

}  // namespace weft::link
