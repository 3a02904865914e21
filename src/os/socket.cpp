#include "os/socket.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <climits>
#include <cstring>

#include "os/error.hpp"
#include "os/process.hpp"

namespace weft::os {
namespace {

constexpr size_t passed_descriptors_max = 2;

struct Control {
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(passed_descriptors_max * sizeof(int))> bytes{};
};

struct LocalName {
  explicit LocalName(std::string_view name)
      : size(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                    name.copy(address.sun_path + 1, sizeof address.sun_path - 1))) {}
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

Io outcome(long result) {
  if (result > 0) {
    return {.bytes = static_cast<size_t>(result)};
  }
  return {.error = result == 0 ? Io::end_of_stream : errno};
}

msghdr message_of(std::span<const iovec> parts) {
  return {.msg_iov = const_cast<iovec*>(parts.data()), .msg_iovlen = parts.size()};
}

SocketAddress address_from(int fd, decltype(getsockname)& ask) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  ask(fd, reinterpret_cast<sockaddr*>(&storage), &size);
  return SocketAddress::from(&storage, size).value_or(SocketAddress{});
}

}  // namespace

Socket Socket::open(int family) {
  Socket result(Descriptor::open([&] { return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }));
  if (!result) {
    throw_errno("open a socket");
  }
  return result;
}

void Socket::set(int level, int option, int value) const { setsockopt(get(), level, option, &value, sizeof value); }

Socket Socket::listen_tcp(const SocketAddress& address, bool known, Wildcard wildcard) {
  SocketAddress bound = address;
  bound.ip.v6 |= address.ip.is_any() && wildcard == Wildcard::both_families;
  Socket result;
  try {
    result = open(bound.ip.v6 ? AF_INET6 : AF_INET);
    result.set(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  } catch (const Error& error) {
    if (error.code() != EAFNOSUPPORT || !address.ip.is_any()) {
      throw;
    }
    bound.ip.v6 = false;  // Clusters are often booted with ipv6.disable=1.
    result = open(AF_INET);
  }
  result.set(SOL_SOCKET, SO_REUSEADDR, 1);
  result.set(IPPROTO_IP, IP_FREEBIND, known ? 1 : 0);
  sockaddr_storage storage{};
  const socklen_t size = bound.store(storage);
  if (bind(result.get(), reinterpret_cast<sockaddr*>(&storage), size) == 0 && listen(result.get(), INT_MAX) == 0) {
    return result;
  }
  if (const int code = errno; code != EADDRINUSE) {
    throw Error(code, "cannot listen on ", address.text(), ": ", describe_errno(code));
  }
  return {};
}

Socket Socket::listen_local(std::string_view name) {
  Socket result = open(AF_UNIX);
  const LocalName local(name);
  if (bind(result.get(), local.get(), local.size) != 0 || listen(result.get(), INT_MAX) != 0) {
    throw_errno("listen on a Unix socket");
  }
  return result;
}

void Socket::bind_to(const SocketAddress& address, uint32_t device) const {
  std::array<char, IF_NAMESIZE> name{};
  sockaddr_storage storage{};
  const socklen_t size = address.store(storage);
  if (if_indextoname(device, name.data()) == nullptr ||
      setsockopt(get(), SOL_SOCKET, SO_BINDTODEVICE, name.data(), name.size()) != 0 ||
      bind(get(), reinterpret_cast<sockaddr*>(&storage), size) != 0) {
    throw_errno("bind a socket to an interface");
  }
}

// This one has its port already, and a socket that does not ask to share it is still refused.
Socket Socket::listen_beside(uint32_t device) const {
  const SocketAddress place = local_address();
  Socket result = open(place.ip.v6 ? AF_INET6 : AF_INET);
  result.set(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  result.set(SOL_SOCKET, SO_REUSEADDR, 1);
  result.set(SOL_SOCKET, SO_REUSEPORT, 1);
  set(SOL_SOCKET, SO_REUSEPORT, 1);
  result.bind_to(place, device);
  if (listen(result.get(), INT_MAX) != 0) {
    throw_errno("listen on an interface");
  }
  return result;
}

Socket Socket::connect_tcp(const SocketAddress& address, const Ip& source, uint32_t device) {
  Socket result = open(address.ip.v6 ? AF_INET6 : AF_INET);
  // Otherwise the port that this borrows could keep a later server from listening there.
  result.set(SOL_SOCKET, SO_REUSEADDR, 1);
  if (device != 0) {
    result.bind_to({source}, device);
  }
  sockaddr_storage storage{};
  const socklen_t size = address.store(storage);
  if (connect(result.get(), reinterpret_cast<sockaddr*>(&storage), size) != 0 && errno != EINPROGRESS) {
    throw Error(errno, describe_errno(errno));
  }
  return result;
}

Socket Socket::connect_local(std::string_view name) {
  Socket result = open(AF_UNIX);
  const LocalName local(name);
  if (connect(result.get(), local.get(), local.size) != 0) {
    throw Error(errno, describe_errno(errno));
  }
  return result;
}

Socket Socket::accept() const {
  Socket result(Descriptor::open([&] { return accept4(get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); }));
  if (!result && errno != EAGAIN) {
    throw_errno("accept a connection");
  }
  return result;
}

void Socket::pin_to(const std::string& interface) const {
  setsockopt(get(), SOL_SOCKET, SO_BINDTODEVICE, interface.data(), static_cast<socklen_t>(interface.size()));
}

void Socket::tune_tcp(std::chrono::seconds keepalive) const {
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, static_cast<int>(keepalive.count()));
  set(IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set(IPPROTO_TCP, TCP_KEEPCNT, 127);  // The most allowed: the verdict on a silent peer is not the kernel's.
  // Linux 6.15's TCP_RTO_MAX_MS keeps the probes of a shut window as frequent, so that a stopped peer never seems
  // silent.
  constexpr int longest_retry_option = 44;
  const int longest_retry_ms = static_cast<int>(std::chrono::milliseconds(keepalive).count());
  setsockopt(get(), IPPROTO_TCP, longest_retry_option, &longest_retry_ms, sizeof longest_retry_ms);
}

void Socket::reset_on_close() const {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

// These two bypass the C library, whose wrappers pay for thread cancellation on every call.
Io Socket::read(std::span<const iovec> parts) const {
  if (parts.size() == 1) {
    return outcome(syscall(SYS_recvfrom, get(), parts[0].iov_base, parts[0].iov_len, 0, nullptr, nullptr));
  }
  msghdr message = message_of(parts);
  return outcome(syscall(SYS_recvmsg, get(), &message, 0));
}

Io Socket::write(std::span<const iovec> parts) const {
  if (parts.size() == 1) {
    return outcome(syscall(SYS_sendto, get(), parts[0].iov_base, parts[0].iov_len, MSG_NOSIGNAL, nullptr, 0));
  }
  const msghdr message = message_of(parts);
  return outcome(syscall(SYS_sendmsg, get(), &message, MSG_NOSIGNAL));
}

Io Socket::read(std::span<std::byte> bytes, std::vector<Descriptor>& passed) const {
  passed.reserve(passed.size() + passed_descriptors_max);
  const iovec part{bytes.data(), bytes.size()};
  Control control;
  msghdr message = message_of({&part, 1});
  message.msg_control = control.bytes.data();
  message.msg_controllen = control.bytes.size();

  const std::lock_guard no_fork(process_mutex());
  const Io io = outcome(recvmsg(get(), &message, MSG_CMSG_CLOEXEC));
  if (io.error != 0) {
    return io;
  }
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    for (size_t offset = 0; CMSG_LEN(offset) < header->cmsg_len; offset += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + offset, sizeof fd);
      passed.emplace_back(fd);
    }
  }
  return (message.msg_flags & MSG_CTRUNC) != 0 ? Io{.error = EMFILE} : io;
}

Io Socket::write(std::span<const std::byte> bytes, std::span<const int> passed) const {
  const iovec part{const_cast<std::byte*>(bytes.data()), bytes.size()};
  Control control;
  msghdr message = message_of({&part, 1});
  if (!passed.empty()) {
    message.msg_control = control.bytes.data();
    message.msg_controllen = CMSG_SPACE(passed.size_bytes());
    cmsghdr* const header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(passed.size_bytes());
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(header), passed.data(), passed.size_bytes());
  }
  return outcome(sendmsg(get(), &message, MSG_NOSIGNAL));
}

int Socket::take_error() const {
  int error = 0;
  socklen_t size = sizeof error;
  return getsockopt(get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

Health Socket::health() const {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(get(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) {
    return {};  // A Unix socket is never in doubt.
  }
  return {
      .silence = std::chrono::milliseconds(std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv)),
      .unacknowledged_bytes = unacknowledged_bytes(),
      .unanswered = info.tcpi_unacked != 0 || info.tcpi_probes != 0,
      .round_trip = std::chrono::microseconds(info.tcpi_rtt),
      .unsent_bytes = info.tcpi_notsent_bytes,
      .acknowledged_bytes = info.tcpi_bytes_acked,
      .busy = std::chrono::microseconds(info.tcpi_busy_time),
      .held_by_peer = std::chrono::microseconds(info.tcpi_rwnd_limited),
      .retransmissions = info.tcpi_total_retrans,
  };
}

size_t Socket::unacknowledged_bytes() const {
  int queued = 0;
  ioctl(get(), SIOCOUTQ, &queued);
  return static_cast<size_t>(queued);
}

Neighbour Socket::neighbour() const {
  ucred credentials{.pid = 0, .uid = static_cast<uid_t>(-1)};
  socklen_t size = sizeof credentials;
  getsockopt(get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  return {credentials.pid, is_own_user(credentials.uid, credentials.pid), credentials.uid};
}

SocketAddress Socket::local_address() const { return address_from(get(), getsockname); }

SocketAddress Socket::remote_address() const { return address_from(get(), getpeername); }

// Connecting a datagram socket sends nothing, and has the kernel choose the address to send from.
std::optional<Ip> source_towards(const SocketAddress& address) {
  const auto probe =
      Descriptor::open([&] { return socket(address.ip.v6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
  sockaddr_storage storage{};
  const socklen_t size = address.store(storage);
  const bool is_routed = connect(probe.get(), reinterpret_cast<sockaddr*>(&storage), size) == 0;
  return is_routed ? std::optional(address_from(probe.get(), getsockname).ip) : std::nullopt;
}

Descriptor Socket::release_blocking() && {
  int is_nonblocking = 0;
  if (ioctl(get(), FIONBIO, &is_nonblocking) != 0) {
    throw_errno("make a socket block");
  }
  return std::move(descriptor_);
}

}  // namespace weft::os
