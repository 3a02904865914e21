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
  bool is_gni;
};
inline constexpr Persona as_weft{"weft", provider_specific | 0x7765, 64, provider_specific | 0x7765, false};
inline constexpr Persona as_gni{"gni", FI_ADDR_GNI, 48, FI_PROTO_GNI, true};

/// What fi_prov_ini returns. The alias library registers `gni` in its place.
struct Providers {
  fi_provider weft;
  fi_provider gni;
};

/// The provider whose name the settings have.
fi_provider& provider();

int get_info(const Persona& persona, uint32_t version, const char* node, const char* service, uint64_t flags,
             const fi_info* hints, fi_info** result);

}  // namespace weft::ofi
