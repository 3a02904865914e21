#pragma once

#include <utility>
#include <vector>

#include "core/matcher.hpp"
#include "core/request.hpp"
#include "link/failure.hpp"
#include "os/biased_lock.hpp"

namespace weft::core {

class Peer;
class Worker;

/// What a receiver learns of a message.
struct Summary {
  uint64_t data = 0;
  uint64_t size = 0;
  uint8_t flags = 0;  ///< As in wire::Header.

  bool is_tagged() const { return (flags & wire::tagged) != 0; }
  /// A payload that comes unasked counts as one or the other.
  size_t injected_bytes() const { return (flags & wire::injected) != 0 ? size : 0; }
  size_t credit() const { return size - injected_bytes(); }
};

/// A posted buffer.
struct Receive : Pattern, Pooled {
  Notice notice;
  bool tagged = false;
  bool multi = false;
  bool posted = false;  ///< It is in the matcher.
  bool spent = false;   ///< It takes no more messages.
  uint32_t arriving = 0;
  size_t used = 0;        ///< Of a multi-receive buffer.
  link::Failure parting;  ///< Why a multi-receive buffer was given up, if it was not for being full.
  link::Buffers buffers;
};

/// A message that came before its receive.
struct Envelope : Label, Pooled {
  enum class State : uint8_t { stored, arriving, announced, offered, lost };

  Summary summary;
  Peer* peer = nullptr;
  union {
    uint64_t id;            ///< Announced or offered: the sender's name for it.
    link::Failure failure;  ///< Lost.
  };
  const void* claimant = nullptr;
  uint32_t session = 0;
  State state = State::stored;
  bool claimed = false;
  Storage storage;  ///< The payload, or the offer.

  Envelope() : id(0) {}
  bool has_payload() const { return state == State::stored || state == State::arriving; }
  bool is_with_sender() const { return state == State::announced || state == State::offered; }
};

/// Receives and unexpected messages. Workers that share one share its lock, too.
class Mailbox {
 public:
  Mailbox() = default;
  Mailbox(const Mailbox&) = delete;
  ~Mailbox();

  os::BiasedLock& lock() { return lock_; }
  const size_t& receive_count() const { return receives_.in_use(); }
  Matcher& matcher(bool tagged) { return matchers_[tagged ? 1 : 0]; }

  /// Posts a receive, or peeks. Entries that concern no peer go to `worker`. Returns 0 or a negative error.
  int post(Worker& worker, const Posting& posting, Identity source);
  /// Finds the receive for a message that has just come to `worker`.
  Receive* match(Worker& worker, uint64_t tag, Identity source, const Summary& summary);
  /// Commits a receive to a message of this size, and returns where in its buffers that goes.
  size_t commit(Receive& receive, size_t size) {
    const size_t offset = receive.used;
    ++receive.arriving;
    if (would_fill(receive, size)) {
      close(receive);
    }
    receive.used += receive.multi ? std::min(size, receive.buffers.size() - offset) : 0;
    return offset;
  }
  /// In place of commit() and settle(), for a plain receive that has had its message and has left the matcher.
  void recycle(Receive& receive) { receives_.give(receive); }
  /// The message is in, or has failed. The receive may be gone afterwards.
  void settle(Receive& receive) {
    if (--receive.arriving == 0 && receive.spent) {
      receives_.give(receive);
    }
  }
  /// The message that a plain receive was committed to will not come, and none of it has.
  void reopen(Worker& worker, Receive& receive);

  bool cancel(Worker& worker, const void* context);
  /// Whether a receive is directed at `source`.
  bool awaits(Identity source);
  /// Fails the receives that wait for `source`.
  void fail_receives(Worker& worker, Identity source, link::Failure failure);
  void rename_source(Worker& worker, Identity before, Identity after);
  /// Changes whenever a receive has been matched.
  uint64_t matches() const { return matchers_[0].turnover() + matchers_[1].turnover(); }
  struct MissedPeeks {
    uint64_t count = 0;
    Identity source = any_source;  ///< Of the last.
  };
  const MissedPeeks& missed_peeks() const { return missed_peeks_; }
  void fail_next_missed_peek(link::Failure failure) { peek_failure_ = failure; }
  /// Drops every posted receive, without a word.
  void drop_receives();

  /// Calls `visit` with each envelope, which it may remove; stops when `visit` returns true.
  template <typename Visit>
  void find_envelope(Visit visit) {
    for (auto* list : {&matchers_[0].unexpected(), &matchers_[1].unexpected(), &claimed_}) {
      for (auto next = list->begin(); next != list->end();) {
        if (visit(static_cast<Envelope&>(*next++))) {
          return;
        }
      }
    }
  }
  void remove(Envelope& envelope);

  Pool<Envelope> envelopes;
  std::vector<Worker*> workers;  ///< The running ones that receive into it.
  size_t min_multi_receive_bytes = 64;

 private:
  bool would_fill(const Receive& receive, size_t size) const {
    const size_t left = receive.buffers.size() - receive.used;
    return !receive.multi || left - std::min(left, size) < std::max<size_t>(min_multi_receive_bytes, 1);
  }
  void close(Receive& receive) {
    receive.spent = true;
    if (std::exchange(receive.posted, false)) {
      matcher(receive.tagged).remove(receive);
    }
  }
  int post_unusual(Worker& worker, const Posting& posting, Receive& receive);
  bool take_unexpected(Worker& worker, Receive& receive);
  void give_up(Worker& worker, Receive& receive, link::Failure failure);
  void peek(Worker& worker, const Posting& posting, const Pattern& pattern);
  int claim(const Posting& posting, Receive& receive);
  template <typename Visit>
  void for_each_receive(Visit visit);

  os::BiasedLock lock_;
  std::array<Matcher, 2> matchers_;
  Pool<Receive> receives_;
  List<Label, Queued> claimed_;
  MissedPeeks missed_peeks_;
  link::Failure peek_failure_;
};

}  // namespace weft::core
