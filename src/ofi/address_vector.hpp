#pragma once

#include <memory>
#include <mutex>

#include "core/address/address_table.hpp"
#include "ofi/domain.hpp"
#include "os/named_memory.hpp"

namespace weft::ofi {

/// Tables and maps are the same thing here.
class AddressVector : public Object<AddressVector, fid_av> {
 public:
  AddressVector(Domain& domain, fi_av_attr& attributes, void* context);

  int bind(struct fid* other, uint64_t flags);
  /// Keeps out the other processes that share a named one. Throws if it was opened with FI_READ.
  using Turn = std::unique_lock<const os::NamedMemory>;
  Turn begin_writing() const;

  /// Inserts `address_at(0)` to `address_at(count - 1)`. One that throws does not keep the others out.
  template <typename AddressAt>
  int insert(size_t count, fi_addr_t* results, uint64_t flags, void* context, AddressAt address_at);

  const Use<Domain> domain;
  std::shared_ptr<core::AddressTable> table;

 private:
  const os::NamedMemory* shared_ = nullptr;  ///< It lives as long as the table.
  bool read_only_;
  bool reports_;  ///< FI_EVENT: insertion is done at once all the same, and its outcome goes to the event queue.
  Use<EventQueue> events_;
};

}  // namespace weft::ofi
