#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "link/buffers.hpp"
#include "os/socket_address.hpp"

namespace weft::link {

/// Raised whenever two builds could not work together. Addresses and handshakes carry it.
inline constexpr uint8_t wire_version = 4;

/// An endpoint's public name: a hash of its secret.
using Identity = uint64_t;
using Secret = std::array<uint8_t, 16>;

Identity identity_of(const Secret& secret);
/// The name of whichever endpoint listens at a host and port, until a handshake tells its identity.
Identity identity_of(const os::Ip& ip, uint16_t port);
/// Enough of an identity to tell endpoints apart in a report.
os::Text abbreviate(Identity identity);

/// The native address.
struct Address {
  enum class Kind : uint8_t {
    none,
    closed,         ///< Carries the secret: knowing the address is the permission.
    open,           ///< A host and port alone.
    identity_only,  ///< Names a peer that has a session; the first half of `secret` is its identity.
  };
  static constexpr size_t header_bytes = 24;
  static constexpr size_t candidates_max = 6;

  uint8_t version = wire_version;
  Kind kind = Kind::none;
  uint8_t context_count = 1;
  uint8_t candidate_count = 0;
  uint16_t port = 0;
  uint8_t v6_bits = 0;         ///< Bit n is set if candidate n is IPv6.
  uint8_t left_out_count = 0;  ///< How many more addresses the endpoint has than fit here.
  Secret secret{};
  std::array<uint8_t, 40> packed_candidates{};

  static Address open_at(const os::SocketAddress& place);
  static Address naming(Identity identity);
  /// Reads an address of up to 64 bytes from unaligned storage. Throws os::Error, with the reason, if it is none.
  static Address from(Bytes bytes);
  /// Reads what uri() wrote, or libfabric's fi_sockaddr_in:// and fi_sockaddr_in6:// forms.
  static Address from_uri(std::string_view uri);

  /// Adds the next best IP address, if the whole still fits in `size_bytes`.
  void add_candidate(const os::Ip& ip, size_t size_bytes = 64);
  std::vector<os::Ip> candidates() const;
  bool is_well_formed() const;
  /// Whether there is an endpoint to look for, rather than only a wish for where to listen.
  bool is_complete() const;

  /// The key under which peers, receives and address vectors know this address.
  Identity identity() const;
  Address without_secret() const;
  /// The whole address as text of a fixed length, secret included.
  os::Text uri() const;
  /// For people: never shows the secret.
  os::Text text() const;

  bool operator==(const Address&) const = default;
};
static_assert(sizeof(Address) == 64, "the most that MPICH and Open MPI 4.1 take");
static_assert(offsetof(Address, packed_candidates) == Address::header_bytes);

}  // namespace weft::link
