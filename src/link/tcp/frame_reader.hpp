#pragma once

#include <optional>
#include <vector>

#include "link/link.hpp"
#include "link/tcp/prefix.hpp"

namespace weft::link::tcp {

/// Cuts a session's incoming bytes into prefixes, frames and bodies. A read goes to a staging area that all sockets of
/// the worker share, so a caller takes what it can and then calls keep_rest().
class FrameReader {
 public:
  explicit FrameReader(Room staging) : staging_(staging) {}

  /// Where the next read goes: the bytes of a body straight to their place, which may be empty, and the rest after
  /// that.
  using Plan = std::array<iovec, 2>;
  Plan plan_read(Receiver& receiver) const;
  void on_read(const Plan& plan, size_t bytes, Receiver& receiver);
  /// Offers again what was kept, without reading.
  void replay();

  /// Whether the next bytes belong to the body of the last frame.
  bool is_in_body() const { return body_left_ != 0; }
  bool is_empty() const { return unread_.empty(); }
  void take_body(Sink& body);
  /// The next prefix, if all of it is there. It comes from the peer, unchecked.
  std::optional<Prefix> prefix() const;
  /// The frame that follows that prefix, if all of it is there.
  std::optional<Bytes> frame(const Prefix& prefix) const;
  void take_frame(const Prefix& prefix);

  /// Moves what has not been taken out of the staging area. False if there is no memory.
  bool keep_rest();
  /// Drops what has not been taken, which the peer will send again.
  void drop_rest();
  /// How many of the session's bytes have been taken. Only these are acknowledged, so that the peer knows exactly what
  /// a failure has lost.
  uint64_t taken() const { return taken_; }

 private:
  Room staging_;
  Bytes unread_;
  std::vector<std::byte> kept_;
  size_t body_left_ = 0;
  uint64_t taken_ = 0;
  int frames_since_body_ = INT32_MAX;
};

}  // namespace weft::link::tcp
