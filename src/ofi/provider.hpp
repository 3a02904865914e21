#pragma once

#include <rdma/providers/fi_prov.h>

#include <cstddef>

#include "ofi/api.hpp"

namespace weft::ofi {

/// The name and forms under which weft presents itself.
struct Persona {
  const char* name;
  uint32_t address_format;
  size_t address_bytes;
  uint32_t protocol;
  bool is_gni = false;
  bool is_tcp = false;  ///< Its domains are network interfaces.
};
inline constexpr Persona as_weft{"weft", provider_specific | 0x7765, 64, provider_specific | 0x7765};
inline constexpr Persona as_gni{
    .name = "gni", .address_format = FI_ADDR_GNI, .address_bytes = 48, .protocol = FI_PROTO_GNI, .is_gni = true};
inline constexpr Persona as_tcp{
    .name = "tcp", .address_format = FI_SOCKADDR, .address_bytes = 64, .protocol = FI_PROTO_XNET, .is_tcp = true};

/// What fi_prov_ini returns. An alias library registers one of the others in its place.
struct Providers {
  fi_provider weft;
  fi_provider gni;
  fi_provider tcp;
};

/// The provider whose name the settings have.
fi_provider& provider();

int get_info(const Persona& persona, uint32_t version, const char* node, const char* service, uint64_t flags,
             const fi_info* hints, fi_info** result);

}  // namespace weft::ofi
