#pragma once

#include <optional>
#include <vector>

#include "link/kernel/binding.hpp"
#include "ofi/provider.hpp"

namespace weft::ofi {

/// The form in which an application writes addresses: native, string or sockaddr.
class AddressFormat {
 public:
  /// Nothing if weft does not offer that format. FI_FORMAT_UNSPEC means native.
  static std::optional<AddressFormat> find(const Persona& persona, uint32_t code);
  /// Throws instead.
  static AddressFormat of(const Persona& persona, uint32_t code);

  uint32_t code() const { return code_; }
  bool is_string() const { return code_ == FI_ADDR_STR; }
  bool is_sockaddr() const;

  /// The size of the address at `address`, and so the step to the next in an array.
  size_t size_of(const void* address) const;
  /// Throws if these bytes are no address.
  link::Address decode(const void* address, size_t size) const;
  std::vector<std::byte> encode(const link::Address& address) const;
  /// As fi_getname does: writes what fits, sets `size` to the whole, and returns 0 or -FI_ETOOSMALL.
  int write(const link::Address& address, void* buffer, size_t& size) const;
  /// Replaces an address of an fi_info.
  void store(const link::Address& address, void*& bytes, size_t& size) const;

  /// Where an endpoint listens that has `wish` as its source address, or none.
  link::kernel::Binding binding(const std::optional<link::Address>& wish) const;
  /// The address of a host and service, or the one in an address string.
  link::Address resolve(const char* node, const char* service, uint64_t flags) const;

 private:
  AddressFormat(uint32_t code, size_t native_bytes) : code_(code), native_bytes_(native_bytes) {}
  int family() const;

  uint32_t code_;
  size_t native_bytes_;
};

/// An address to dial: one without a host means this machine.
link::Address as_destination(link::Address address);

}  // namespace weft::ofi
