#pragma once

#include "link/lane_budget.hpp"
#include "link/link.hpp"
#include "link/rail.hpp"

/// A session's bytes go over its main connection as they are. When that is the bottleneck, the sender opens lanes:
/// extra connections that carry those bytes one way, in stripes. The main connection is silent from the first stripe
/// until the last has been acknowledged, so whatever comes on it is always next.
///
/// If a lane fails with stripes in it, the link breaks as a whole, and resumes as after any break.
namespace weft::link::tcp {

/// Comes before each stripe.
struct StripeHeader {
  static constexpr size_t bytes_max = size_t{256} << 10;

  uint64_t position;  ///< Among the session's bytes.
  uint64_t bytes;
};

/// What the two ends of a lane have in common. A closed lane must stay in memory until the poll is over, since an event
/// for it may be in the poller's hands.
class Lane : public Watcher {
 public:
  class Owner {
   public:
    /// These return true if anything happened.
    virtual bool on_lane_readable() = 0;
    virtual bool on_lane_writable() = 0;

   protected:
    ~Owner() = default;
  };
  /// A connection that has passed its handshake.
  struct Connection {
    std::unique_ptr<Stream> stream;
    LaneBudget::Permit permit;
    RailCounts* rail = nullptr;
  };

  /// Throws if the poller cannot take it.
  Lane(Owner& owner, Connection connection, Poller& poller)
      : owner(owner),
        stream(std::move(connection.stream)),
        rail(*connection.rail),
        permit_(std::move(connection.permit)) {
    watch = Watch(poller, stream->handle(), EPOLLIN, key());
  }

  bool is_open() const { return stream != nullptr; }
  void close(bool with_reset) {
    if (with_reset && stream) {
      stream->reset_on_close();
    }
    watch = {};
    stream.reset();
    permit_.reset();
  }

  Owner& owner;
  std::unique_ptr<Stream> stream;
  Watch watch;
  RailCounts& rail;

  // The stripe that is under way.
  StripeHeader header{};
  size_t header_bytes = 0;  ///< That have been written or read.
  uint64_t position = 0;    ///< Of its next byte.
  size_t left = 0;

 protected:
  ~Lane() = default;

 private:
  LaneBudget::Permit permit_;
};

}  // namespace weft::link::tcp
