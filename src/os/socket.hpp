#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <cerrno>
#include <span>
#include <string_view>
#include <vector>

#include "os/clock.hpp"
#include "os/descriptor.hpp"
#include "os/socket_address.hpp"

namespace weft::os {

/// What a read or write did: some bytes, or an errno.
struct Io {
  static constexpr int end_of_stream = ESHUTDOWN;

  size_t bytes = 0;
  int error = 0;

  /// The kernel could not do it just now, and no event will say when it can. The connection is unharmed.
  bool is_transient() const { return error == EINTR || error == ENOMEM || error == ENOBUFS; }
  bool broken() const { return error != 0 && error != EAGAIN && !is_transient(); }
  /// The other end, or the network, has ended the connection.
  bool is_hang_up() const {
    return error == end_of_stream || error == ECONNRESET || error == ECONNABORTED || error == EPIPE;
  }
};

/// What the kernel knows about the other end of a TCP connection.
struct Health {
  Duration silence{};               ///< Since the other kernel last sent anything.
  size_t unacknowledged_bytes = 0;  ///< Written here and not yet taken by the other kernel.
  bool unanswered = false;          ///< A segment or a probe is waiting for its answer.
  Duration round_trip{};
  size_t unsent_bytes = 0;  ///< Of the unacknowledged ones, those that have not even left.
  // These four count from the start of the connection.
  uint64_t acknowledged_bytes = 0;
  Duration busy{};          ///< With bytes unacknowledged.
  Duration held_by_peer{};  ///< Of that, with the peer's window full.
  uint32_t retransmissions = 0;
};

/// The process at the other end of a Unix socket. The pid is 0 if it is in a namespace that this one cannot see.
struct Neighbour {
  pid_t pid = 0;
  bool same_user = false;
  uid_t user = static_cast<uid_t>(-1);
};

/// A stream socket that never blocks, never raises SIGPIPE and does not survive exec. Calls that make one throw.
class Socket {
 public:
  /// Whether 0.0.0.0 stands for the addresses of IPv6 too.
  enum class Wildcard { both_families, as_given };

  Socket() = default;

  /// Listens on one address, or on all of both families for a wildcard. Empty if the port is taken. An address that is
  /// `known` to be this node's may still be undergoing IPv6's check for duplicates.
  static Socket listen_tcp(const SocketAddress& address, bool known = false,
                           Wildcard wildcard = Wildcard::both_families);
  /// Listens on a name in the abstract Unix namespace.
  static Socket listen_local(std::string_view name);
  /// Starts to connect. A refusal may be thrown here or come from the first read.
  /// With a `device`, it leaves by that interface from `source`, whatever the routes say.
  static Socket connect_tcp(const SocketAddress& address, const Ip& source = {}, uint32_t device = 0);
  static Socket connect_local(std::string_view name);
  /// A second listener at this one's place, for the connections that come by one interface. They are answered by it
  /// too.
  Socket listen_beside(uint32_t device) const;
  /// Empty only if nobody is waiting.
  Socket accept() const;

  /// Turns Nagle's algorithm off, and has the kernel probe the peer after this much quiet.
  void tune_tcp(std::chrono::seconds keepalive) const;
  /// Keeps a connection on one interface. Before Linux 5.7, this does nothing without privileges.
  void pin_to(const std::string& interface) const;
  /// Makes closing send a reset, and forget what is queued.
  void reset_on_close() const;

  Io read(std::span<const iovec> parts) const;
  Io write(std::span<const iovec> parts) const;
  /// Over a Unix socket, descriptors travel with the bytes.
  Io read(std::span<std::byte> bytes, std::vector<Descriptor>& passed) const;
  Io write(std::span<const std::byte> bytes, std::span<const int> passed) const;

  /// The errno that ended the connection, or the attempt to make it, or 0. Asking clears it.
  int take_error() const;
  Health health() const;
  size_t unacknowledged_bytes() const;
  Neighbour neighbour() const;
  SocketAddress local_address() const;
  SocketAddress remote_address() const;

  /// Gives up the descriptor, on which calls block from now on.
  Descriptor release_blocking() &&;

  int get() const { return descriptor_.get(); }
  explicit operator bool() const { return static_cast<bool>(descriptor_); }

 private:
  explicit Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}
  static Socket open(int family);
  void bind_to(const SocketAddress& address, uint32_t device) const;
  void set(int level, int option, int value) const;

  Descriptor descriptor_;
};

/// The address from which the kernel would send there, if it has a route.
std::optional<Ip> source_towards(const SocketAddress& address);

}  // namespace weft::os
