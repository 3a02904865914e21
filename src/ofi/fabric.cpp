#include "ofi/fabric.hpp"

#include "link/cipher.hpp"
#include "ofi/domain.hpp"
#include "ofi/endpoint/passive_endpoint.hpp"
#include "ofi/event_queue.hpp"
#include "ofi/waiting.hpp"

namespace weft::ofi {
namespace {

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
  return open<Domain>(domain, Fabric::of(fabric), required(info, "info"), context);
}

int open_domain_with_flags(fid_fabric* fabric, fi_info* info, fid_domain** domain, uint64_t flags, void* context) {
  require_no_flags(flags, "fi_domain2");
  return open_domain(fabric, info, domain, context);
}

int open_passive_endpoint(fid_fabric* fabric, fi_info* info, fid_pep** endpoint, void* context) {
  return open<PassiveEndpoint>(endpoint, Fabric::of(fabric), required(info, "info"), context);
}

int open_event_queue(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** queue, void* context) {
  return open<EventQueue>(queue, Fabric::of(fabric), required(attributes, "attr"), context);
}

int open_wait_set(fid_fabric* fabric, fi_wait_attr* attributes, fid_wait** set) {
  return open<WaitSet>(set, Fabric::of(fabric), required(attributes, "attr"));
}

int try_wait_on(fid_fabric* /*fabric*/, fid** objects, int count) { return try_wait(required(objects, count, "fids")); }

fi_ops_fabric fabric_operations{.size = sizeof(fi_ops_fabric),
                                .domain = guarded<open_domain>,
                                .passive_ep = guarded<open_passive_endpoint>,
                                .eq_open = guarded<open_event_queue>,
                                .wait_open = guarded<open_wait_set>,
                                .trywait = guarded<try_wait_on>,
                                .domain2 = guarded<open_domain_with_flags>};

}  // namespace

Fabric::Fabric(const Persona& persona, const fi_fabric_attr& attributes, void* context)
    : Object(FI_CLASS_FABRIC, context), persona(persona), version(attributes.api_version) {
  ops = &fabric_operations;
  runtime::read_settings(settings);
  link::start_cryptography();
}

link::kernel::Binding Fabric::binding(const fi_info& info) const {
  const AddressFormat format = AddressFormat::of(persona, info.addr_format);
  link::kernel::Binding result = format.binding(
      info.src_addr != nullptr ? std::optional(format.decode(info.src_addr, info.src_addrlen)) : std::nullopt);
  result.interfaces = settings.interfaces;
  result.ports = settings.ports;
  return result;
}

}  // namespace weft::ofi
