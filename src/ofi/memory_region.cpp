#include "ofi/memory_region.hpp"

#include <cstring>

#include "ofi/endpoint/endpoint.hpp"

namespace weft::ofi {
namespace {

// No allocation is this large; such a region stands for whatever is mapped.
constexpr size_t sparse_bytes_min = size_t{1} << 40;

int register_attributes(fid* domain, const fi_mr_attr* given, uint64_t flags, fid_mr** region) {
  // The structure has grown over the versions, and only the application's own may be read.
  const fi_mr_attr& attributes = required(given, "attr");
  Domain& owner = Domain::of(domain);
  const bool has_auth_key = owner.fabric->version >= FI_VERSION(1, 5);
  open<MemoryRegion>(region, owner, attributes, has_auth_key ? auth_key_of(given) : link::Bytes(), flags);
  if (owner.reports_registrations) {
    std::unique_ptr<MemoryRegion> unreported(&MemoryRegion::of(*region));
    owner.events->add_completion(FI_MR_COMPLETE, {.fid = &unreported->fid, .context = attributes.context});
    (void)unreported.release();
  }
  return 0;
}

int register_list(fid* domain, const iovec* parts, size_t count, uint64_t access, uint64_t offset, uint64_t key,
                  uint64_t flags, fid_mr** region, void* context) {
  fi_mr_attr attributes{};
  attributes.mr_iov = parts;
  attributes.iov_count = count;
  attributes.access = access;
  attributes.offset = offset;
  attributes.requested_key = key;
  attributes.context = context;
  return register_attributes(domain, &attributes, flags, region);
}

int register_buffer(fid* domain, const void* buffer, size_t size, uint64_t access, uint64_t offset, uint64_t key,
                    uint64_t flags, fid_mr** region, void* context) {
  const iovec part{const_cast<void*>(buffer), size};
  return register_list(domain, &part, 1, access, offset, key, flags, region, context);
}

}  // namespace

fi_ops_mr registration_operations{.size = sizeof(fi_ops_mr),
                                  .reg = guarded<register_buffer>,
                                  .regv = guarded<register_list>,
                                  .regattr = guarded<register_attributes>};

MemoryRegion::MemoryRegion(Domain& domain, const fi_mr_attr& attributes, link::Bytes auth_key, uint64_t flags)
    : Object(FI_CLASS_MR, attributes.context), domain_(domain) {
  if ((flags & ~FI_RMA_EVENT) != 0) {
    throw Error(FI_EBADFLAGS,
                "a region has no flag but FI_RMA_EVENT: weft serves neither device nor persistent memory");
  }
  if (attributes.iov_count > link::Buffers::parts_max || (attributes.iov_count != 0 && attributes.mr_iov == nullptr)) {
    throw Error(FI_EINVAL, "a region has up to ", link::Buffers::parts_max, " parts (mr_iov_limit), not ",
                attributes.iov_count);
  }
  core::Region& region = *region_;
  const std::span parts(attributes.mr_iov, attributes.iov_count);
  for (const iovec& part : parts) {
    if (part.iov_len > SIZE_MAX - region.buffers.size()) {
      throw Error(FI_EINVAL, "the parts of the region are larger than the address space");
    }
    region.buffers.append(part.iov_base, part.iov_len);
    region.sparse |= part.iov_base == nullptr || part.iov_len >= sparse_bytes_min;
  }
  const bool is_basic = (domain.mr_mode & (mr_basic | mr_scalable)) == mr_basic;
  const bool is_virtual = is_basic || (domain.mr_mode & FI_MR_VIRT_ADDR) != 0;
  region.first_address =
      is_virtual && !parts.empty() ? reinterpret_cast<uintptr_t>(parts.front().iov_base) : attributes.offset;
  region.key = attributes.requested_key;
  region.access = attributes.access;
  if (const link::Bytes key_bytes = !auth_key.empty() ? auth_key : link::Bytes(domain.auth_key); !key_bytes.empty()) {
    region.auth = domain.fabric->digest(key_bytes);
  }
  const bool has_own_key = !is_basic && (domain.mr_mode & FI_MR_PROV_KEY) == 0;
  domain.core.regions.add(region_, has_own_key);
  key = region.key;
  mem_desc = this;
}

MemoryRegion::~MemoryRegion() { domain_->core.close_region(*region_); }

int MemoryRegion::bind(struct fid* other, uint64_t flags) {
  if (Endpoint::from(other) != nullptr) {
    return 0;  // Every endpoint of the domain serves it.
  }
  Counter& counter = required(Counter::from(other), "the counter or endpoint to bind");
  if (flags == 0 || (flags & ~(FI_REMOTE_WRITE | FI_REMOTE_READ)) != 0) {
    throw Error(FI_EBADFLAGS, "a region counts FI_REMOTE_WRITE and FI_REMOTE_READ");
  }
  if (&*counter.domain != &*domain_) {
    throw Error(FI_EINVAL, "the counter belongs to another domain");
  }
  counters_.emplace_back(counter);
  counter.serves_region = true;
  if ((flags & FI_REMOTE_WRITE) != 0) {
    region_->write_counter = counter.counter.get();
  }
  if ((flags & FI_REMOTE_READ) != 0) {
    region_->read_counter = counter.counter.get();
  }
  return 0;
}

int MemoryRegion::control(int command, void* argument) {
  if (command != FI_GET_RAW_MR) {
    // A region starts enabled, and with nothing pinned there is nothing to refresh.
    return command == FI_ENABLE || command == FI_REFRESH ? 0 : -FI_ENOSYS;
  }
  const auto& raw = required(static_cast<struct fi_mr_raw_attr*>(argument), "arg");
  if (std::exchange(required(raw.key_size, "key_size"), sizeof key) < sizeof key) {
    return -FI_ETOOSMALL;
  }
  std::memcpy(&required(raw.raw_key, "raw_key"), &key, sizeof key);
  required(raw.base_addr, "base_addr") = region_->first_address;
  return 0;
}

int control_raw_key(int command, void* argument) {
  if (command == FI_MAP_RAW_MR) {
    const auto& raw = required(static_cast<struct fi_mr_map_raw*>(argument), "arg");
    if (raw.key_size != sizeof(uint64_t)) {
      throw Error(FI_EINVAL, "a raw key has 8 bytes, not ", raw.key_size);
    }
    std::memcpy(&required(raw.key, "key"), &required(raw.raw_key, "raw_key"), raw.key_size);
  }
  return 0;
}

}  // namespace weft::ofi
