#pragma once

#include <memory>
#include <vector>

#include "core/memory/regions.hpp"
#include "ofi/counter.hpp"

namespace weft::ofi {

class MemoryRegion : public Object<MemoryRegion, fid_mr> {
 public:
  MemoryRegion(Domain& domain, const fi_mr_attr& attributes, link::Bytes auth_key, uint64_t flags);
  ~MemoryRegion();

  int bind(struct fid* other, uint64_t flags);
  int control(int command, void* argument);

 private:
  Use<Domain> domain_;
  std::vector<Use<Counter>> counters_;
  std::shared_ptr<core::Region> region_ = std::make_shared<core::Region>();
};

extern fi_ops_mr registration_operations;

/// FI_MAP_RAW_MR and FI_UNMAP_KEY. A raw key is the plain one, as eight bytes.
int control_raw_key(int command, void* argument);

}  // namespace weft::ofi
