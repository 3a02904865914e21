#pragma once

#include <cassert>
#include <utility>

#include "core/completion/completions.hpp"
#include "core/match/entries.hpp"

namespace weft::core {

/// The posted receives and the unexpected messages of one context, or of all that share a receive context. A call that
/// takes `completions` reports there whatever concerns no peer.
class MatchQueues {
 public:
  MatchQueues() = default;
  MatchQueues(const MatchQueues&) = delete;
  ~MatchQueues();

  const size_t& receive_count() const { return receives_.in_use(); }
  Matcher& matcher(bool tagged) { return tagged ? matchers_[1] : matchers_[0]; }

  /// Posts a receive, or peeks. Returns 0 or a negative error.
  int post(Completions& completions, const ReceiveRequest& request, Identity source);
  /// The same for a plain receive, if that needs no search and no allocation.
  [[gnu::always_inline]] bool try_post(Completions& completions, const ReceiveRequest& request, Identity source) {
    Matcher& queue = matcher(request.tagged);
    if (!queue.is_plain() || !completions.receives().is_stocked() || !receives_.has_spare()) [[unlikely]] {
      return false;
    }
    queue.append(prepare(receives_.take_spare(), request, source));
    return true;
  }
  /// Finds the receive for a message that has just come.
  PostedReceive* match(Completions& completions, uint64_t tag, Identity source, const MessageInfo& info);
  /// Commits a receive to a message of this size, and returns where in its buffers that goes.
  size_t commit(PostedReceive& receive, size_t size) {
    assert(!receive.spent);
    const size_t offset = receive.used;
    ++receive.arriving;
    if (would_fill(receive, size)) {
      close(receive);
    }
    receive.used += receive.multi ? std::min(size, receive.buffers.size() - offset) : 0;
    return offset;
  }
  /// In place of commit() and settle(), for a plain receive that has had its message and has left the matcher.
  void recycle(PostedReceive& receive) { receives_.give(receive); }
  /// The message is in, or has failed. The receive may be gone afterwards.
  void settle(PostedReceive& receive) {
    assert(receive.arriving != 0);
    if (--receive.arriving == 0 && receive.spent) {
      receives_.give(receive);
    }
  }
  /// The message that a plain receive was committed to will not come, and none of it has.
  void reopen(Completions& completions, PostedReceive& receive);

  /// Reports a receive that ends without a message.
  static void report_return(Completions& completions, const PostedReceive& receive);

  bool cancel(Completions& completions, const void* context);
  /// Whether a receive is directed at `source`.
  bool awaits(Identity source);
  /// Fails the receives that wait for `source`.
  void fail_receives(Completions& completions, Identity source, link::Failure failure);
  void rename_source(Completions& completions, Identity before, Identity after);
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

  /// Calls `visit` with each message, which it may remove; stops when `visit` returns true.
  template <typename Visit>
  void find_unexpected(Visit visit) {
    for (auto* list : {&matchers_[0].unexpected(), &matchers_[1].unexpected(), &claimed_}) {
      for (auto next = list->begin(); next != list->end();) {
        if (visit(static_cast<UnexpectedMessage&>(*next++))) {
          return;
        }
      }
    }
  }
  void remove(UnexpectedMessage& message);
  /// The same for each posted receive.
  template <typename Visit>
  void find_posted(Visit visit) {
    for (Matcher& matcher : matchers_) {
      for (auto next = matcher.posted().begin(); next != matcher.posted().end();) {
        if (visit(static_cast<PostedReceive&>(*next++))) {
          return;
        }
      }
    }
  }

  Pool<UnexpectedMessage> spare_messages;
  bool is_shared = false;
  size_t min_multi_receive_bytes = 64;

 private:
  bool would_fill(const PostedReceive& receive, size_t size) const {
    const size_t left = receive.buffers.size() - receive.used;
    return !receive.multi || left - std::min(left, size) < std::max<size_t>(min_multi_receive_bytes, 1);
  }
  void close(PostedReceive& receive) {
    receive.spent = true;
    if (std::exchange(receive.posted, false)) {
      matcher(receive.tagged).remove(receive);
    }
  }
  static PostedReceive& prepare(PostedReceive& receive, const ReceiveRequest& request, Identity source);
  bool take_unexpected(Completions& completions, PostedReceive& receive);
  void give_up(Completions& completions, PostedReceive& receive, link::Failure failure);
  void peek(Completions& completions, const ReceiveRequest& request, const Pattern& pattern);
  int claim(const ReceiveRequest& request, PostedReceive& receive);

  std::array<Matcher, 2> matchers_;
  Pool<PostedReceive> receives_;
  List<Envelope, Queued> claimed_;
  MissedPeeks missed_peeks_;
  link::Failure peek_failure_;
};

[[gnu::always_inline]] inline PostedReceive& MatchQueues::prepare(PostedReceive& receive, const ReceiveRequest& request,
                                                                  Identity source) {
  receive.tag = request.tag;
  receive.ignore = request.ignore;
  receive.source = source;
  receive.completion.assign(request.completion);
  receive.tagged = request.tagged;
  receive.multi = (request.flags & FI_MULTI_RECV) != 0;
  receive.posted = true;
  receive.spent = false;
  receive.used = receive.arriving = 0;
  receive.parting = {};
  receive.buffers.assign(request.buffers);
  receive.packer = request.packer;
  const bool is_plain =
      !receive.multi && request.packer == nullptr && request.completion.entry && request.completion.counter == nullptr;
  receive.plain_bytes = is_plain ? std::ssize(receive.buffers.front()) : -1;
  return receive;
}

}  // namespace weft::core
