#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "os/socket.hpp"

namespace weft::cli::bench {

/// A host, by name or number, and a port. Its calls try each address of the host, and wait where os::Socket does not.
struct HostPort {
  std::string host;
  uint16_t port = 0;

  /// Reads HOST, HOST:PORT or [IPV6]:PORT.
  static HostPort parse(std::string_view text, uint16_t default_port);
  static HostPort of(const os::SocketAddress& address);
  std::string text() const;

  // These throw std::system_error if no address works.
  os::Socket listen() const;
  /// Gives each address a few seconds. The socket sends without delay.
  os::Socket dial() const;
};

/// Waits without limit for the next connection. The socket sends without delay.
os::Socket await_caller(const os::Socket& listener);

}  // namespace weft::cli::bench
