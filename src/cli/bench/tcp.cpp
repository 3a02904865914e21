#include "cli/bench/tcp.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <charconv>
#include <functional>
#include <memory>
#include <system_error>

#include "cli/system_call.hpp"

namespace weft::cli::bench {
namespace {

template <typename Value>
void set_option(int socket, int level, int name, Value value) {
  checked(::setsockopt(socket, level, name, &value, sizeof value), "setsockopt");
}

os::Descriptor tuned(os::Descriptor socket) {
  constexpr timeval patience{.tv_sec = 5};
  set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket.get(), SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket.get(), SOL_SOCKET, SO_SNDTIMEO, patience);
  set_option(socket.get(), SOL_SOCKET, SO_RCVTIMEO, patience);
  return socket;
}

/// The socket of the first of the host's addresses for which `attempt` succeeds.
os::Descriptor first_that_works(const Address& address, std::string_view verb,
                                const std::function<bool(os::Descriptor&, const addrinfo&)>& attempt) {
  const auto what = fmt::format("cannot {} {}", verb, address.text());
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found)) {
    throw std::runtime_error(fmt::format("{}: {}", what, ::gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  for (; found != nullptr; found = found->ai_next) {
    os::Descriptor socket(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (socket && attempt(socket, *found)) {
      return socket;
    }
  }
  throw std::system_error(errno == EINPROGRESS ? ETIMEDOUT : errno, std::generic_category(), what);
}

Address address_of(const os::Descriptor& socket, decltype(&::getsockname) query) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  checked(query(socket.get(), address, &length), "cannot name a socket");
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), static_cast<uint16_t>(std::stoi(port.data()))};
}

}  // namespace

Address Address::parse(std::string_view text, uint16_t default_port) {
  Address address{.port = default_port};
  auto host = text;
  const auto colon = text.rfind(':');
  if (colon != std::string_view::npos && (text.find(':') == colon || text.substr(0, colon).ends_with(']'))) {
    host = text.substr(0, colon);
    const auto* const end = text.data() + text.size();
    const auto parsed = std::from_chars(text.data() + colon + 1, end, address.port);
    if (parsed.ec != std::errc() || parsed.ptr != end || address.port == 0) {
      throw std::runtime_error(fmt::format("the port in \"{}\" is not a number from 1 to 65535", text));
    }
  }
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  }
  if (host.find_first_not_of("0123456789") == std::string_view::npos) {
    throw std::runtime_error(fmt::format("\"{}\" names no host: give HOST or HOST:PORT", text));
  }
  address.host = host;
  return address;
}

Address Address::local_of(const os::Descriptor& socket) { return address_of(socket, ::getsockname); }

Address Address::peer_of(const os::Descriptor& socket) { return address_of(socket, ::getpeername); }

std::string Address::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

os::Descriptor listen_on(const Address& address) {
  return first_that_works(address, "listen on", [](os::Descriptor& socket, const addrinfo& candidate) {
    set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    return ::bind(socket.get(), candidate.ai_addr, candidate.ai_addrlen) == 0 && ::listen(socket.get(), SOMAXCONN) == 0;
  });
}

os::Descriptor accept_from(const os::Descriptor& listener) {
  const auto fd = checked(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept");
  return tuned(os::Descriptor(static_cast<int>(fd)));
}

os::Descriptor dial(const Address& address) {
  return first_that_works(address, "reach", [](os::Descriptor& socket, const addrinfo& candidate) {
    socket = tuned(std::move(socket));
    return ::connect(socket.get(), candidate.ai_addr, candidate.ai_addrlen) == 0;
  });
}

void wait_without_limit(int socket) { set_option(socket, SOL_SOCKET, SO_RCVTIMEO, timeval{}); }

}  // namespace weft::cli::bench
