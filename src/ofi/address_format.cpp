#include "ofi/address_format.hpp"

#include <netinet/in.h>

#include <cstring>

#include "ofi/object.hpp"

namespace weft::ofi {

using link::Address;

std::optional<AddressFormat> AddressFormat::find(const Persona& persona, uint32_t code) {
  const AddressFormat format(code == FI_FORMAT_UNSPEC ? persona.address_format : code, persona.address_bytes);
  const bool is_offered = format.code_ == persona.address_format || format.is_string() || format.is_sockaddr();
  return is_offered ? std::optional(format) : std::nullopt;
}

AddressFormat AddressFormat::of(const Persona& persona, uint32_t code) {
  if (const auto format = find(persona, code)) {
    return *format;
  }
  throw os::Error(FI_EINVAL, "the address format ", code, " is not one of weft's");
}

bool AddressFormat::is_sockaddr() const {
  return code_ == FI_SOCKADDR || code_ == sockaddr_ip || family() != AF_UNSPEC;
}

int AddressFormat::family() const {
  return code_ == FI_SOCKADDR_IN ? AF_INET : code_ == FI_SOCKADDR_IN6 ? AF_INET6 : AF_UNSPEC;
}

size_t AddressFormat::size_of(const void* address) const {
  if (is_string()) {
    return std::strlen(static_cast<const char*>(address)) + 1;
  }
  if (!is_sockaddr()) {
    return native_bytes_;
  }
  auto own_family = static_cast<sa_family_t>(family());
  if (own_family == AF_UNSPEC) {
    std::memcpy(&own_family, address, sizeof own_family);
  }
  return own_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
}

Address AddressFormat::decode(const void* address, size_t size) const {
  if (is_string()) {
    const auto* const text = static_cast<const char*>(address);
    return Address::from_uri({text, strnlen(text, size)});
  }
  // A caller that left the format open may well mean a sockaddr, and no native address is that short.
  if (!is_sockaddr() && size >= native_bytes_) {
    return Address::from({static_cast<const std::byte*>(address), native_bytes_});
  }
  if (const auto place = os::SocketAddress::from(address, size)) {
    return Address::open_at(*place);
  }
  throw os::Error(FI_EINVAL, "these ", size, " bytes are not an address in the format asked for");
}

std::vector<std::byte> AddressFormat::encode(const Address& address) const {
  const auto copy = [](link::Bytes bytes) { return std::vector(bytes.begin(), bytes.end()); };
  const auto candidates = address.candidates();
  const os::SocketAddress place{candidates.empty() ? os::Ip{.v6 = family() == AF_INET6} : candidates.front(),
                                address.port};
  if (is_string()) {
    const os::Text text = address.uri();
    return copy(std::as_bytes(std::span(text.c_str(), text.view().size() + 1)));
  }
  if (!is_sockaddr()) {
    // A peer's own address may have more candidates than fit.
    Address fitted = address;
    fitted.candidate_count = fitted.v6_bits = 0;
    fitted.packed_candidates = {};
    for (const os::Ip& ip : candidates) {
      fitted.add_candidate(ip, native_bytes_);
    }
    return copy(link::bytes_of(fitted).first(native_bytes_));
  }
  sockaddr_storage storage{};
  const size_t size = place.store(storage);
  return copy(link::bytes_of(storage).first(size));
}

int AddressFormat::write(const Address& address, void* buffer, size_t& size) const {
  const auto bytes = encode(address);
  const size_t room = buffer != nullptr ? size : 0;
  link::copy_bytes(static_cast<std::byte*>(buffer), bytes.data(), std::min(room, bytes.size()));
  size = bytes.size();
  return room >= size ? 0 : -FI_ETOOSMALL;
}

void AddressFormat::store(const Address& address, void*& bytes, size_t& size) const {
  const auto encoded = encode(address);
  std::free(std::exchange(bytes, duplicate(encoded.data(), encoded.size())));
  size = encoded.size();
}

link::kernel::Binding AddressFormat::binding(const std::optional<Address>& wish) const {
  link::kernel::Binding binding{
      .wish = wish.value_or(Address{}).without_secret(), .address_bytes = native_bytes_, .family = family()};
  binding.wish.kind =
      is_sockaddr() || binding.wish.kind == Address::Kind::open ? Address::Kind::open : Address::Kind::closed;
  return binding;
}

Address AddressFormat::resolve(const char* node, const char* service, uint64_t flags) const {
  if (node != nullptr && std::strstr(node, "://") != nullptr) {
    return Address::from_uri(node);
  }
  const auto places = os::resolve(node, service, (flags & FI_NUMERICHOST) != 0);
  Address address{.kind = Address::Kind::open, .port = places.at(0).port};
  for (const os::SocketAddress& place : places) {
    // A listener binds one address; a dialler may try them all.
    const bool has_enough = address.candidate_count != 0 && ((flags & FI_SOURCE) != 0 || is_sockaddr());
    if (!place.ip.is_any() && !has_enough && (family() == AF_UNSPEC || place.ip.v6 == (family() == AF_INET6))) {
      address.add_candidate(place.ip, native_bytes_);
    }
  }
  if (address.candidate_count == 0 && !places.front().ip.is_any()) {
    throw os::Error(FI_EINVAL, "the node \"", node, "\" has no address of the family asked for");
  }
  return address;
}

Address as_destination(Address address) {
  if (address.kind == Address::Kind::open && address.candidate_count == 0) {
    address.add_candidate(os::Ip::loopback());
  }
  if (!address.is_complete()) {
    throw os::Error(FI_EINVAL, "this address names no endpoint: use the one from fi_getname, not fi_info.src_addr");
  }
  return address;
}

}  // namespace weft::ofi
