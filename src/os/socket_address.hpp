#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "os/text.hpp"

namespace weft::os {

/// An IPv4 or IPv6 address.
struct Ip {
  bool v6 = false;
  std::array<uint8_t, 16> bytes{};

  static std::optional<Ip> parse(const std::string& text);
  static Ip loopback() { return {false, {127, 0, 0, 1}}; }

  std::span<const uint8_t> used() const { return std::span(bytes).first(v6 ? 16 : 4); }
  bool is_any() const { return bytes == decltype(bytes){}; }
  bool is_loopback() const;
  bool is_link_local() const;
  /// An IPv6 link-local address means nothing without an interface.
  bool needs_scope() const { return v6 && is_link_local(); }
  bool is_within(const Ip& network, unsigned prefix_bits) const;
  Text text() const;

  auto operator<=>(const Ip&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads this.
};

/// Where a TCP socket is.
struct SocketAddress {
  Ip ip;
  uint16_t port = 0;
  uint32_t scope = 0;

  /// Reads a sockaddr_in or sockaddr_in6, which may be unaligned. An IPv4-mapped address becomes IPv4.
  static std::optional<SocketAddress> from(const void* address, size_t bytes);
  /// Writes a sockaddr and returns its size.
  socklen_t store(sockaddr_storage& storage) const;
  Text text() const;

  bool operator==(const SocketAddress&) const = default;
};

/// Looks up what a user named. Either may be null; without a host the address is the wildcard.
std::vector<SocketAddress> resolve(const char* host, const char* service, bool numeric_only);

}  // namespace weft::os
