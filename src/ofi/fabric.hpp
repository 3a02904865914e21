#pragma once

#include "link/handshake/handshake.hpp"
#include "ofi/address_format.hpp"
#include "ofi/object.hpp"
#include "ofi/provider.hpp"
#include "runtime/settings.hpp"

namespace weft::ofi {

class Fabric : public Object<Fabric, fid_fabric> {
 public:
  Fabric(const Persona& persona, const fi_fabric_attr& attributes, void* context);

  /// What the handshake proves for this key, or for none.
  link::Digest digest(link::Bytes auth_key) const { return link::digest_of_keys(auth_key, settings.key); }
  /// Where an endpoint opened from `info` is to listen.
  link::kernel::Binding binding(const fi_info& info) const;

  const Persona& persona;
  const uint32_t version;  ///< Of the interface that the application asked for.
  runtime::Settings settings;
};

/// The auth key of a domain's, endpoint's or region's attributes; empty if there is none.
template <typename Attributes>
link::Bytes auth_key_of(const Attributes* attributes) {
  if (attributes == nullptr || attributes->auth_key == nullptr) {
    return {};
  }
  return std::as_bytes(std::span(attributes->auth_key, attributes->auth_key_size));
}

}  // namespace weft::ofi
