#pragma once

#include "core/inbox.hpp"
#include "core/origin.hpp"
#include "core/replies.hpp"
#include "core/target.hpp"
#include "link/contact.hpp"

namespace weft::core {

struct Traffic {
  uint64_t sent_messages = 0;
  uint64_t sent_bytes = 0;
  uint64_t received_messages = 0;
  uint64_t received_bytes = 0;
  uint64_t one_sided = 0;  ///< In either direction.
  uint64_t one_sided_bytes = 0;

  bool is_empty() const { return sent_messages + received_messages + one_sided == 0; }
  Traffic& operator+=(const Traffic& other);
};

/// What a session's end means to the worker.
struct Outcome {
  std::optional<link::Path> path;  ///< None if it never came up.
  size_t lost_sends = 0;           ///< That counted as complete.
  bool sends_no_more = false;
  uint64_t errors_before = 0;  ///< Worker::errors() before the session's operations ended.
};

os::Text describe_loss(size_t sends);

struct Busy;
struct Paused;

/// A worker's dealings with one other worker: hands each frame to the part that it concerns.
class Peer final : public link::Contact, public Hook<Busy>, public Hook<Paused> {
 public:
  Peer(Worker& worker, link::PeerKey key) : Contact(key), worker_(worker) {}

  Worker& worker() const { return worker_; }
  Origin& origin() { return origin_; }
  const Origin& origin() const { return origin_; }
  Inbox& inbox() { return inbox_; }
  Replies& replies() { return replies_; }

  /// Does what waited for room on the link. True if anything moved.
  bool pump();
  bool is_busy() const {
    return link() != nullptr && (replies_.is_busy() || origin_.is_busy() || inbox_.is_busy() || wants_goodbye_);
  }
  void mark_busy();
  bool can_write() const { return link() != nullptr && !said_goodbye_; }

  /// Gives a sink that expects `expected` more bytes those of this frame, and makes it the place for the frame's body.
  void feed(link::Sink& sink, Bytes bytes, size_t expected) {
    body_ = &sink;
    if (expected == 0) {
      sink.advance(0);
    }
    sink.absorb(bytes);
  }
  /// Ends the session, because the peer has broken the protocol.
  void violation(const char* what);
  /// Ends the session in good order, once what is queued has gone.
  void hang_up();
  /// After that: whether sends or answers have yet to reach the peer's weft.
  bool is_owed() const { return origin_.owes() || (link() != nullptr && (replies_.is_busy() || link()->owes())); }
  /// Whether a transfer that is under way may still touch the application's buffers.
  bool needs_buffers() const { return origin_.needs_buffers() || inbox_.holds_receives(); }
  bool is_hanging_up() const { return wants_goodbye_ || said_goodbye_; }

  void count_sent(size_t bytes) {
    ++traffic_.sent_messages;
    traffic_.sent_bytes += bytes;
  }
  void count_received(size_t bytes) {
    ++traffic_.received_messages;
    traffic_.received_bytes += bytes;
  }
  void count_one_sided(size_t bytes) {
    ++traffic_.one_sided;
    traffic_.one_sided_bytes += bytes;
  }
  /// Of the current session.
  const Traffic& traffic() const { return traffic_; }

  bool on_ended(const link::Ending& ending) override;

  bool routed = false;  ///< The worker's routes point here.
  /// What the address vector calls this peer, as of that version of it.
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  uint64_t address_version = 0;

 private:
  bool on_frame(Bytes frame, size_t body_bytes) override;
  /// Any frame but a message. False for a violation.
  bool dispatch(Bytes frame, size_t body_bytes);
  bool is_between_requests() const { return inbox_.unfinished() == nullptr && target_.left() == 0; }
  bool on_more(Bytes bytes, size_t body_bytes);
  link::Sink& body() override { return *body_; }
  void log_failure(const link::Ending& ending, const Outcome& outcome);
  void on_connected(Bytes data) override;
  void take_over(Contact& other) override;
  bool is_needed() const override { return routed || inbox_.holds_envelopes(); }

  Worker& worker_;
  link::Sink* body_ = nullptr;
  Traffic traffic_;
  std::optional<link::Path> path_;  ///< Of the current session.
  bool wants_goodbye_ = false;
  bool said_goodbye_ = false;
  bool has_warned_ = false;
  Origin origin_{*this};
  Inbox inbox_{*this};
  Replies replies_{*this};
  Target target_{*this};
};

}  // namespace weft::core
