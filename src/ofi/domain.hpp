#pragma once

#include <vector>

#include "core/context.hpp"
#include "ofi/event_queue.hpp"
#include "ofi/fabric.hpp"
#include "ofi/gni/extensions.hpp"

namespace weft::ofi {

class Domain : public Object<Domain, fid_domain> {
 public:
  Domain(Fabric& fabric, const fi_info& info, void* context);

  int bind(struct fid* other, uint64_t flags);
  int control(int command, void* argument);
  int open_operations(const char* name, void** table);

  /// How a context of an endpoint opened from `info` behaves, if it is one of `count`.
  core::Config context_config(const fi_info& info, size_t count) const;
  /// A worker for this context alone.
  std::shared_ptr<core::Worker> make_worker(const core::Context& context);

  const Use<Fabric> fabric;
  const AddressFormat format;
  const uint64_t caps;
  const int mr_mode;
  const uint64_t needless_send_flags;  ///< Default flags that do not count for a send.
  std::vector<std::byte> auth_key;
  gni::Tunables tunables;
  Use<EventQueue> events;
  bool reports_registrations = false;
  core::Domain core;
};

}  // namespace weft::ofi
