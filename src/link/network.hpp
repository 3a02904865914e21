#pragma once

#include <sys/epoll.h>

#include <memory>
#include <utility>
#include <vector>

#include "link/address.hpp"
#include "link/lane_budget.hpp"
#include "link/options.hpp"
#include "link/rail.hpp"
#include "os/socket.hpp"

/// The seam between the protocol and the world: byte streams, their readiness and the clock. The provider plugs in the
/// kernel, and the simulation a fake, so that everything above this file is the same code in both.
namespace weft::link {

/// A connection that never blocks. The calls mean what os::Socket's do.
class Stream {
 public:
  virtual ~Stream() = default;

  virtual os::Io read(std::span<const iovec> parts) = 0;
  virtual os::Io write(std::span<const iovec> parts) = 0;
  virtual os::Io read(Room bytes, std::vector<os::Descriptor>& passed) = 0;
  virtual os::Io write(Bytes bytes, std::span<const int> passed) = 0;
  virtual void reset_on_close() = 0;

  // A plain socket has no use for these three.
  /// Whether read() has something that no event will tell of.
  virtual bool holds_input() const { return false; }
  /// Bytes that write() has begun on and not counted. The next write has to start with the same ones.
  virtual size_t committed_bytes() const { return 0; }
  /// If the end of what was written has been cut off on the way, makes the other side notice.
  virtual void expose_loss() {}

  virtual os::Health health() const = 0;
  virtual size_t unacknowledged_bytes() const = 0;
  virtual os::Neighbour neighbour() const = 0;
  virtual os::SocketAddress local_address() const = 0;
  virtual os::SocketAddress remote_address() const = 0;
  virtual int handle() const = 0;
};

class Listener {
 public:
  virtual ~Listener() = default;

  /// Null if nobody is waiting. Throws os::Error for any other reason to accept nobody.
  virtual std::unique_ptr<Stream> accept() = 0;
  /// With no descriptor left: takes one waiting connection all the same, says `farewell` and closes it.
  virtual bool turn_away(Bytes farewell) = 0;
  virtual int handle() const = 0;
};

/// Readiness, in epoll's terms. change() may be called from any thread.
class Poller {
 public:
  virtual ~Poller() = default;

  virtual void add(int handle, uint32_t events, uint64_t key) = 0;
  [[nodiscard]] virtual bool change(int handle, uint32_t events, uint64_t key) = 0;
  virtual void remove(int handle) = 0;
  virtual size_t poll(std::span<epoll_event> events) = 0;
  virtual int handle() const = 0;
};

class Network {
 public:
  virtual ~Network() = default;

  virtual Time now() const = 0;
  /// These throw os::Error. ENODEV means that Options::sources rules the route out.
  virtual std::unique_ptr<Stream> connect(const Route& route, const Options& options) = 0;
  virtual std::unique_ptr<Stream> connect_local(Identity identity) = 0;
  virtual std::unique_ptr<Poller> make_poller() = 0;
  /// The interfaces through which an IPv6 link-local address might be reached.
  virtual std::vector<uint32_t> link_scopes() const = 0;
  /// The ways to a peer's addresses that there are just now, best first.
  virtual std::vector<Rail> rails_to(std::span<const os::SocketAddress> places, const Options& options) const = 0;
  /// For people. Empty if it is not known.
  virtual std::string interface_with(const os::Ip& address) const = 0;

  LaneBudget lane_budget;
};

/// A handle's membership of a poller. Closing would not end it while a half-born child holds a copy of the descriptor.
class Watch {
 public:
  Watch() = default;
  Watch(Poller& poller, int handle, uint32_t events, uint64_t key) : poller_(&poller), handle_(handle), key_(key) {
    poller.add(handle, events, key);
  }
  Watch& operator=(Watch&& other) noexcept {
    std::swap(poller_, other.poller_);
    std::swap(handle_, other.handle_);
    std::swap(key_, other.key_);
    return *this;
  }
  ~Watch() {
    if (poller_ != nullptr) {
      poller_->remove(handle_);
    }
  }

  explicit operator bool() const { return poller_ != nullptr; }
  /// False if the kernel refused, and the old events still hold.
  [[nodiscard]] bool change(uint32_t events) const {
    return poller_ == nullptr || poller_->change(handle_, events, key_);
  }

 private:
  Poller* poller_ = nullptr;
  int handle_ = -1;
  uint64_t key_ = 0;
};

}  // namespace weft::link
