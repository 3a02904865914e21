#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "os/descriptor.hpp"

namespace weft::cli::bench {

/// A host, by name or number, and a port.
struct Address {
  std::string host;
  uint16_t port = 0;

  /// Reads HOST, HOST:PORT or [IPV6]:PORT.
  static Address parse(std::string_view text, uint16_t default_port);
  static Address local_of(const os::Descriptor& socket);
  static Address peer_of(const os::Descriptor& socket);
  std::string text() const;
};

// Connected sockets send without delay, and a blocking call on one gives up after a few seconds.
os::Descriptor listen_on(const Address& address);
os::Descriptor accept_from(const os::Descriptor& listener);
os::Descriptor dial(const Address& address);

/// Lets blocking receives on the socket wait as long as they must.
void wait_without_limit(int socket);

}  // namespace weft::cli::bench
