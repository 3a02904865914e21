#include "link/address.hpp"

#include <sodium.h>

#include <bit>
#include <cerrno>
#include <string>
#include <utility>

#include "os/error.hpp"

namespace weft::link {
namespace {

constexpr std::string_view uri_scheme = "fi_addr_weft://";

Identity hash(Bytes bytes) {
  std::array<uint8_t, crypto_generichash_BYTES_MIN> digest{};
  crypto_generichash(digest.data(), digest.size(), reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
                     nullptr, 0);
  Identity identity = 0;
  std::memcpy(&identity, digest.data(), sizeof identity);
  return identity | 1;  // Zero stands for "anyone".
}

size_t packed_bytes(const Address& address) {
  return 4 * size_t{address.candidate_count} + 12 * static_cast<size_t>(std::popcount(address.v6_bits));
}

Address from_socket_uri(std::string_view uri) {
  const std::string_view rest = uri.substr(uri.find("://") + 3);
  const std::string_view place = rest.substr(0, rest.find_first_of("/?"));
  const size_t bracket = place.rfind(']');
  const size_t colon = place.find(':', bracket == std::string_view::npos ? 0 : bracket);
  const std::string host(place.starts_with('[') ? place.substr(1, bracket - 1) : place.substr(0, colon));
  const std::string port(colon == std::string_view::npos ? "0" : place.substr(colon + 1));
  return Address::open_at(os::resolve(host.empty() ? nullptr : host.c_str(), port.c_str(), true).at(0));
}

}  // namespace

Identity identity_of(const Secret& secret) { return hash(bytes_of(secret)); }

Identity identity_of(const os::Ip& ip, uint16_t port) {
  const os::Text place = os::SocketAddress{ip, port}.text();
  return hash(std::as_bytes(std::span(place.view())));
}

os::Text abbreviate(Identity identity) { return os::Text(os::Hex{identity >> 32}); }

Address Address::open_at(const os::SocketAddress& place) {
  Address address{.kind = Kind::open, .port = place.port};
  if (!place.ip.is_any()) {
    address.add_candidate(place.ip);
  }
  return address;
}

Address Address::naming(Identity identity) {
  Address address{.kind = Kind::identity_only};
  std::memcpy(address.secret.data(), &identity, sizeof identity);
  return address;
}

Address Address::from(Bytes bytes) {
  Address address;
  if (bytes.size() < header_bytes || bytes.size() > sizeof address) {
    throw os::Error(EINVAL, "a weft address does not have ", bytes.size(), " bytes");
  }
  std::memcpy(&address, bytes.data(), bytes.size());
  if (!address.is_well_formed()) {
    throw address.version == wire_version || address.version == 0
        ? os::Error(EINVAL, "these bytes are not a weft address")
        : os::Error(EINVAL, "the address is of wire version ", address.version, ", and this weft speaks wire version ",
                    wire_version);
  }
  return address;
}

Address Address::from_uri(std::string_view uri) {
  if (uri.starts_with("fi_sockaddr") && uri.find("://") != std::string_view::npos) {
    return from_socket_uri(uri);
  }
  std::array<std::byte, sizeof(Address)> bytes{};
  size_t size = 0;
  if (!uri.starts_with(uri_scheme) ||
      sodium_hex2bin(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size(), uri.data() + uri_scheme.size(),
                     uri.size() - uri_scheme.size(), nullptr, &size, nullptr) != 0 ||
      size != bytes.size()) {
    throw os::Error(EINVAL, "an address string is ", uri_scheme,
                    " and 128 hexadecimal digits, fi_sockaddr_in://HOST:PORT or fi_sockaddr_in6://[HOST]:PORT");
  }
  return from(bytes);
}

void Address::add_candidate(const os::Ip& ip, size_t size_bytes) {
  const size_t offset = packed_bytes(*this);
  if (candidate_count < candidates_max && header_bytes + offset + ip.used().size() <= size_bytes) {
    std::copy(ip.used().begin(), ip.used().end(), packed_candidates.data() + offset);
    v6_bits |= ip.v6 ? 1U << candidate_count : 0;
    ++candidate_count;
  }
}

std::vector<os::Ip> Address::candidates() const {
  std::vector<os::Ip> ips(candidate_count);
  const uint8_t* next = packed_candidates.data();
  for (size_t index = 0; index < ips.size(); ++index) {
    os::Ip& ip = ips[index];
    ip.v6 = ((v6_bits >> index) & 1) != 0;
    std::copy_n(next, ip.used().size(), ip.bytes.data());
    next += ip.used().size();
  }
  return ips;
}

bool Address::is_well_formed() const {
  return version == wire_version && kind >= Kind::closed && kind <= Kind::identity_only &&
         candidate_count <= candidates_max && (v6_bits >> candidate_count) == 0 &&
         packed_bytes(*this) <= packed_candidates.size();
}

bool Address::is_complete() const { return kind == Kind::open ? candidate_count != 0 : secret != Secret{}; }

Identity Address::identity() const {
  if (kind == Kind::open) {
    return identity_of(candidate_count != 0 ? candidates().front() : os::Ip{}, port);
  }
  if (kind == Kind::identity_only) {
    Identity identity = 0;
    std::memcpy(&identity, secret.data(), sizeof identity);
    return identity;
  }
  return identity_of(secret);
}

Address Address::without_secret() const {
  Address address = *this;
  address.secret = {};
  return address;
}

os::Text Address::uri() const {
  std::array<char, 2 * sizeof(Address) + 1> digits{};
  return os::Text(uri_scheme,
                  sodium_bin2hex(digits.data(), digits.size(), reinterpret_cast<const uint8_t*>(this), sizeof *this));
}

os::Text Address::text() const {
  os::Text text("weft://");
  if (kind != Kind::open) {
    text << abbreviate(identity()) << (candidate_count != 0 ? "@" : "");
  }
  const char* separator = "";
  for (const os::Ip& ip : candidates()) {
    text << std::exchange(separator, ",") << os::SocketAddress{ip, port}.text();
  }
  return text;
}

}  // namespace weft::link
