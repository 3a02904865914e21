#pragma once

#include <array>
#include <optional>

#include "core/protocol/config.hpp"
#include "ofi/gni/fi_ext_gni.h"

/// What GNI's programs get from fi_open_ops.
namespace weft::ofi::gni {

/// A domain's values. Those that mean something here apply to the endpoints opened afterwards.
struct Tunables {
  std::array<std::optional<uint32_t>, GNI_NUM_DOM_OPS> values;
  const char* cache = "none";

  void apply(core::Config& config) const;
};

int open_domain_operations(const char* name, void** table);
int open_endpoint_operations(const char* name, void** table);

}  // namespace weft::ofi::gni
