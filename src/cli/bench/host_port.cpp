#include "cli/bench/host_port.hpp"

#include <fmt/core.h>
#include <net/if.h>
#include <poll.h>

#include <array>
#include <stdexcept>
#include <system_error>
#include <vector>

#include "cli/system_call.hpp"
#include "os/error.hpp"
#include "os/parse.hpp"

namespace weft::cli::bench {
namespace {

constexpr int dial_patience_ms = 5000;
constexpr std::chrono::seconds keepalive_after{120};

/// The socket that `attempt` makes for the first of the host's addresses for which it does not throw.
os::Socket first_that_works(const HostPort& place, std::string_view verb,
                            os::Socket (*attempt)(const os::SocketAddress&)) {
  const auto what = fmt::format("cannot {} {}", verb, place.text());
  std::vector<os::SocketAddress> addresses;
  try {
    addresses = os::resolve(place.host.c_str(), std::to_string(place.port).c_str(), false);
  } catch (const os::Error& error) {
    throw std::runtime_error(fmt::format("{}: {}", what, error.what()));
  }
  int cause = EADDRNOTAVAIL;
  for (const os::SocketAddress& address : addresses) {
    try {
      return attempt(address);
    } catch (const os::Error& error) {
      cause = error.code();
    }
  }
  throw std::system_error(cause, std::generic_category(), what);
}

}  // namespace

HostPort HostPort::parse(std::string_view text, uint16_t default_port) {
  HostPort address{.port = default_port};
  auto host = text;
  const auto colon = text.rfind(':');
  if (colon != std::string_view::npos && (text.find(':') == colon || text.substr(0, colon).ends_with(']'))) {
    host = text.substr(0, colon);
    const int port = os::to_number(text.substr(colon + 1)).value_or(0);
    if (port < 1 || port > UINT16_MAX) {
      throw std::runtime_error(fmt::format("the port in \"{}\" is not a number from 1 to 65535", text));
    }
    address.port = static_cast<uint16_t>(port);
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

HostPort HostPort::of(const os::SocketAddress& address) {
  HostPort place{std::string(address.ip.text().view()), address.port};
  std::array<char, IF_NAMESIZE> interface {};
  if (address.ip.needs_scope() && ::if_indextoname(address.scope, interface.data()) != nullptr) {
    place.host += fmt::format("%{}", interface.data());
  }
  return place;
}

std::string HostPort::text() const {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

os::Socket HostPort::listen() const {
  return first_that_works(*this, "listen on", [](const os::SocketAddress& address) {
    os::Socket listener = os::Socket::listen_tcp(address, false, os::Socket::Wildcard::as_given);
    if (!listener) {
      throw os::Error(EADDRINUSE);
    }
    return listener;
  });
}

os::Socket HostPort::dial() const {
  return first_that_works(*this, "reach", [](const os::SocketAddress& address) {
    os::Socket socket = os::Socket::connect_tcp(address);
    pollfd connected{socket.get(), POLLOUT, 0};
    const bool has_answer = checked(::poll(&connected, 1, dial_patience_ms), "poll") > 0;
    if (const int error = has_answer ? socket.take_error() : ETIMEDOUT) {
      throw os::Error(error);
    }
    socket.tune_tcp(keepalive_after);
    return socket;
  });
}

os::Socket await_caller(const os::Socket& listener) {
  while (true) {
    if (os::Socket socket = listener.accept()) {
      socket.tune_tcp(keepalive_after);
      return socket;
    }
    readable(listener.get(), std::chrono::hours(1));
  }
}

}  // namespace weft::cli::bench
