#pragma once

#include <list>
#include <map>

#include "link/tcp/lane.hpp"

namespace weft::link::tcp {

/// Puts the stripes from one peer back in order. The stripe that is next is read straight to its place. Others are read
/// ahead only while that one keeps the reader waiting, so the extra copy takes time that would have been idle.
class InboundLanes {
 public:
  static constexpr size_t lanes_max = 2 * Options::streams_limit;

  void add(Lane::Owner& owner, Lane::Connection connection, Poller& poller) {
    lanes_.emplace_back(owner, std::move(connection), poller);
  }

  /// Reads bytes from `position` on, as a socket does. It gives EPROTO if stripes overlap, and ECONNRESET if a lane has
  /// ended inside one.
  os::Io read(uint64_t position, std::span<const iovec> parts);
  /// Empties the sockets of stripes that are not next, so that their lanes keep flowing. Gives an errno, or 0.
  int read_ahead(uint64_t position);
  /// Whether read() has bytes that no event will tell of.
  bool holds(uint64_t position) const;
  /// Has read() try every lane, and not only those that the poller has told of.
  void suspect_all();

  void close_all();
  /// Closes the lanes whose sender has vanished between two stripes.
  void close_silent(Duration silence_max);
  /// Frees the closed lanes. Not for use inside a poll.
  void prune();
  size_t size() const { return lanes_.size(); }
  bool is_idle() const { return lanes_.empty() && early_.empty(); }

 private:
  /// The part of a stripe that has been read ahead.
  struct Early {
    std::unique_ptr<std::byte[]> bytes;
    size_t capacity = 0;
    size_t filled = 0;
    size_t taken = 0;
  };
  struct Inbound final : Lane {
    using Lane::Lane;
    bool on_event(uint32_t /*events*/) override {
      is_readable = is_open();
      return is_readable && owner.on_lane_readable();
    }

    bool is_readable = false;
    Early* early = nullptr;  ///< Where the rest of its stripe goes, if the start has been read ahead.
  };

  bool is_early(uint64_t position) const { return !early_.empty() && early_.begin()->first <= position; }
  os::Io take_early(uint64_t position, std::span<const iovec> parts);
  static os::Io read_from(Inbound& lane, std::span<const iovec> parts);
  int read_ahead_from(Inbound& lane);

  std::list<Inbound> lanes_;
  std::map<uint64_t, Early> early_;  ///< By the position of the first byte.
  size_t early_bytes_ = 0;
};

}  // namespace weft::link::tcp
