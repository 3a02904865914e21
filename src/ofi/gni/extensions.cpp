#include "ofi/gni/extensions.hpp"

#include <cstring>

#include "core/rma/atomics.hpp"
#include "ofi/transfers.hpp"

namespace weft::ofi::gni {
namespace {

Tunables& tunables_of(fid* object, unsigned name, const void* value) {
  if (Domain::from(object) == nullptr || name >= GNI_NUM_DOM_OPS || value == nullptr) {
    throw Error(FI_EINVAL, "GNI's domain operations take a domain, one of dom_ops_val_t and a value");
  }
  return Domain::of(object).tunables;
}

int set_domain_value(fid* domain, dom_ops_val_t name, void* value) {
  Tunables& tunables = tunables_of(domain, name, value);
  if (name != GNI_MR_CACHE) {
    tunables.values[name] =
        name == GNI_XPMEM_ENABLE ? uint32_t{*static_cast<bool*>(value)} : *static_cast<uint32_t*>(value);
    return 0;
  }
  for (const char* cache : {"internal", "udreg", "none"}) {
    if (std::strcmp(cache, &required(*static_cast<const char**>(value), "the cache's name")) == 0) {
      tunables.cache = cache;
      return 0;
    }
  }
  throw Error(FI_EINVAL, "GNI_MR_CACHE is internal, udreg or none");
}

int get_domain_value(fid* domain, dom_ops_val_t name, void* value) {
  const Tunables& tunables = tunables_of(domain, name, value);
  const std::optional<uint32_t> chosen = tunables.values[name];
  if (name == GNI_MR_CACHE) {
    *static_cast<const char**>(value) = tunables.cache;
  } else if (name == GNI_XPMEM_ENABLE) {
    *static_cast<bool*>(value) = chosen.value_or(Domain::of(domain).fabric->settings.link.cross_memory ? 1 : 0) != 0;
  } else {
    const size_t otherwise = name == GNI_MSG_RENDEZVOUS_THRESHOLD ? core::local_eager_bytes + 1
                             : name == GNI_TX_CQ_SIZE             ? queue_size_default
                                                                  : 0;
    *static_cast<uint32_t*>(value) = chosen.value_or(otherwise);
  }
  return 0;
}

// Nothing is cached.
int flush_cache(fid* domain) { return Domain::from(domain) != nullptr ? 0 : -FI_EINVAL; }

template <bool setting>
int access_endpoint_value(fid* endpoint, ep_ops_val_t name, void* value) {
  if (Endpoint::from(endpoint) == nullptr || name != GNI_HASH_TAG_IMPL || value == nullptr) {
    throw Error(FI_EINVAL, "GNI's endpoint operations take an endpoint, GNI_HASH_TAG_IMPL and a value");
  }
  uint32_t& kept = Endpoint::of(endpoint).gni_hashes_tags;
  (setting ? kept : *static_cast<uint32_t*>(value)) = setting ? *static_cast<uint32_t*>(value) : kept;
  return 0;
}

size_t and_xor(fid_ep* fid, const void* operands, size_t count, void* /*descriptor*/, void* result,
               void* /*result_descriptor*/, fi_addr_t peer, uint64_t address, uint64_t key, fi_datatype /*datatype*/,
               int type, void* context) {
  const bool is_short = type == GNIX_NAMO_AX_S || type == GNIX_NAMO_FAX_S;
  if (type < GNIX_NAMO_AX || type > GNIX_NAMO_FAX_S || count != 1 || operands == nullptr) {
    throw Error(FI_EINVAL, "an and-xor takes one of gnix_native_amo_types and one pair of operands");
  }
  const fi_ioc mask{const_cast<void*>(operands), 1};
  const fi_ioc flip{static_cast<std::byte*>(mask.addr) + sizeof(uint64_t), 1};
  const fi_ioc old{result, 1};
  const fi_rma_ioc range{address, 1, key};
  const bool fetches = type >= GNIX_NAMO_FAX;
  Endpoint& endpoint = Endpoint::of(fid);
  return static_cast<size_t>(submit_atomic(
      endpoint, {&mask, nullptr, 1, peer, &range, 1, is_short ? FI_UINT32 : FI_UINT64, FI_MSWAP, context, 0},
      core::atomics::and_xor, {{&flip, 1}, {&old, fetches ? 1U : 0U}, fetches}, endpoint.transmit_flags));
}

fi_gni_ops_domain domain_table{guarded<set_domain_value>, guarded<get_domain_value>, flush_cache};
fi_gni_ops_ep endpoint_table{guarded<access_endpoint_value<true>>, guarded<access_endpoint_value<false>>,
                             guarded<and_xor>};

int open_table(const char* name, const char* own_name, void* own, void** table) {
  if (std::strcmp(name, own_name) != 0) {
    throw Error(FI_EINVAL, "this object has the extension \"", own_name, "\", and no \"", name, "\"");
  }
  *table = own;
  return 0;
}

}  // namespace

void Tunables::apply(core::Config& config) const {
  if (const auto threshold = values[GNI_MSG_RENDEZVOUS_THRESHOLD]) {
    config.eager_bytes_max = std::max<size_t>(*threshold, core::wire::inject_bytes_max + 1) - 1;
  }
  config.link.cross_memory &= values[GNI_XPMEM_ENABLE].value_or(1) != 0;
  config.queue_size = std::clamp<size_t>(values[GNI_TX_CQ_SIZE].value_or(0), config.queue_size, queue_size_max);
}

int open_domain_operations(const char* name, void** table) {
  return open_table(name, FI_GNI_DOMAIN_OPS_1, &domain_table, table);
}

int open_endpoint_operations(const char* name, void** table) {
  return open_table(name, FI_GNI_EP_OPS_1, &endpoint_table, table);
}

}  // namespace weft::ofi::gni
