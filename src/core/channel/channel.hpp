#pragma once

#include <rdma/fabric.h>

#include <array>
#include <bit>

#include "core/protocol/pool.hpp"
#include "link/poll_scheduler.hpp"
#include "link/session/session.hpp"

namespace weft::core {

struct Traffic {
  uint64_t sent_messages = 0;
  uint64_t sent_bytes = 0;
  uint64_t received_messages = 0;
  uint64_t received_bytes = 0;
  uint64_t one_sided = 0;  ///< In either direction.
  uint64_t one_sided_bytes = 0;
  uint64_t unexpected_messages = 0;
  /// Sent messages of up to 256 bytes, 1 KiB and so on to 4 MiB, and of more. The rest had up to 64 bytes, so that the
  /// shortest cost nothing to count.
  std::array<uint64_t, 9> longer_messages{};

  void count_sent(size_t bytes) {
    ++sent_messages;
    sent_bytes += bytes;
    if (bytes > 64) {
      ++longer_messages[std::min<size_t>((std::bit_width(bytes - 1) - 7) / 2, longer_messages.size() - 1)];
    }
  }
  void count_received(size_t bytes) {
    ++received_messages;
    received_bytes += bytes;
  }
  void count_one_sided(size_t bytes) {
    ++one_sided;
    one_sided_bytes += bytes;
  }
  bool is_empty() const { return sent_messages + received_messages + one_sided == 0; }
  Traffic& operator+=(const Traffic& other);
};

class BusyChannels;
struct Busy;

/// A session as the parts of the protocol see it. They write frames to its link. If the link is full they call
/// mark_busy(), and the worker calls pump() later.
class Channel : public link::Session, public Hook<Busy> {
 public:
  Channel(Supervisor& supervisor, link::PeerKey key, BusyChannels& busy) : Session(supervisor, key), busy_(busy) {}

  /// Does what waited for room on the link. True if anything moved.
  virtual bool pump() = 0;
  virtual bool is_busy() const = 0;
  /// Has pump() called until it is no longer busy.
  void mark_busy();

  /// Gives a sink that expects `expected` more bytes those of this frame, and makes it the place for the frame's body.
  void feed(link::Sink& sink, Bytes bytes, size_t expected) {
    body_ = &sink;
    if (expected == 0) {
      sink.advance(0);
    }
    sink.absorb(bytes);
  }
  /// Ends the link, because the peer has broken the protocol.
  void violation(const char* what) const;

  Traffic traffic;  ///< Of the current link.
  /// What Routes notes about the peer.
  struct {
    bool is_routed = false;
    fi_addr_t address = FI_ADDR_NOTAVAIL;  ///< What the address vector calls it,
    uint64_t version = 0;                  ///< as of this version of that vector.
  } routing;

 private:
  link::Sink& body() final { return *body_; }

  link::Sink* body_ = nullptr;
  BusyChannels& busy_;
};

/// A worker's channels that have output or a copy waiting.
class BusyChannels {
 public:
  explicit BusyChannels(link::PollScheduler::Ticker& ticker) : ticker_(ticker) {}

  void add(Channel& channel);
  bool empty() const { return link::is_empty(channels_); }
  bool pump();

  /// Set during a poll. add() then asks for no tick, because the worker does so afterwards if work is left.
  bool in_progress = false;

 private:
  List<Channel, Busy> channels_;
  link::PollScheduler::Ticker& ticker_;
};

inline void Channel::mark_busy() {
  if (!static_cast<Hook<Busy>&>(*this).is_linked()) {
    busy_.add(*this);
  }
}

}  // namespace weft::core
