#include "ofi/domain.hpp"

#include "link/kernel/kernel_network.hpp"
#include "ofi/address_vector.hpp"
#include "ofi/completion_queue.hpp"
#include "ofi/counter.hpp"
#include "ofi/endpoint/connected_endpoint.hpp"
#include "ofi/endpoint/scalable_endpoint.hpp"
#include "ofi/memory_region.hpp"
#include "ofi/mpich_workaround.hpp"
#include "ofi/offer.hpp"
#include "ofi/transfers.hpp"
#include "ofi/waiting.hpp"

namespace weft::ofi {
namespace {

/// Opens an object that has attributes of its own.
template <typename T, typename Attributes, typename Fid>
int open_with(fid_domain* domain, Attributes* attributes, Fid** result, void* context) {
  return open<T>(result, Domain::of(domain), required(attributes, "attr"), context);
}

fi_ep_type type_of(const fi_info* info) {
  const fi_ep_type type = required(required(info, "info").ep_attr, "info->ep_attr").type;
  if (type > FI_EP_RDM) {
    throw Error(FI_EINVAL, "an endpoint is FI_EP_RDM, FI_EP_DGRAM or FI_EP_MSG");
  }
  return type;
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** endpoint, void* context) {
  return type_of(info) == FI_EP_MSG ? open<ConnectedEndpoint>(endpoint, Domain::of(domain), *info, context)
                                    : open<ConnectionlessEndpoint>(endpoint, Domain::of(domain), *info, context);
}

int open_scalable_endpoint(fid_domain* domain, fi_info* info, fid_ep** endpoint, void* context) {
  if (type_of(info) == FI_EP_MSG) {
    throw Error(FI_EINVAL, "a scalable endpoint is FI_EP_RDM or FI_EP_DGRAM, and not FI_EP_MSG");
  }
  return open<ScalableEndpoint>(endpoint, Domain::of(domain), *info, context);
}

int open_endpoint_with_flags(fid_domain* domain, fi_info* info, fid_ep** endpoint, uint64_t flags, void* context) {
  require_no_flags(flags, "fi_endpoint2");
  return open_endpoint(domain, info, endpoint, context);
}

int open_poll_set(fid_domain* domain, fi_poll_attr* /*attributes*/, fid_poll** set) {
  return open<PollSet>(set, Domain::of(domain));
}

int open_shared_transmit(fid_domain* domain, fi_tx_attr* attributes, fid_stx** shared, void* context) {
  return open<SharedTransmitContext>(shared, Domain::of(domain), attributes, context);
}

int open_shared_receive(fid_domain* domain, fi_rx_attr* attributes, fid_ep** shared, void* context) {
  return open<SharedReceiveContext>(shared, Domain::of(domain), attributes, context);
}

fi_ops_domain domain_operations{.size = sizeof(fi_ops_domain),
                                .av_open = guarded<open_with<AddressVector, fi_av_attr, fid_av>>,
                                .cq_open = guarded<open_with<CompletionQueue, fi_cq_attr, fid_cq>>,
                                .endpoint = guarded<open_endpoint>,
                                .scalable_ep = guarded<open_scalable_endpoint>,
                                .cntr_open = guarded<open_with<Counter, fi_cntr_attr, fid_cntr>>,
                                .poll_open = guarded<open_poll_set>,
                                .stx_ctx = guarded<open_shared_transmit>,
                                .srx_ctx = guarded<open_shared_receive>,
                                .query_atomic = query_atomic,
                                .query_collective = not_offered,
                                .endpoint2 = guarded<open_endpoint_with_flags>};

}  // namespace

Domain::Domain(Fabric& fabric, const fi_info& info, void* context)
    : Object(FI_CLASS_DOMAIN, context),
      fabric(fabric),
      format(AddressFormat::of(fabric.persona, info.addr_format)),
      caps(info.caps),
      mr_mode(info.domain_attr != nullptr ? info.domain_attr->mr_mode : 0),
      needless_send_flags(fabric.settings.mpich_workaround ? flags_needless_for_mpich(info) : 0),
      auth_key(auth_key_of(info.domain_attr).begin(), auth_key_of(info.domain_attr).end()) {
  ops = &domain_operations;
  mr = &registration_operations;
  if (info.domain_attr != nullptr && info.domain_attr->data_progress == FI_PROGRESS_AUTO) {
    core.attend();
  }
}

int Domain::bind(struct fid* other, uint64_t flags) {
  if ((flags & ~report_registrations) != 0) {
    throw Error(FI_EBADFLAGS, "a domain's event queue is bound with no flag but FI_REG_MR");
  }
  bind_events(events, other);
  reports_registrations = flags != 0;
  return 0;
}

int Domain::control(int command, void* argument) {
  return command == FI_MAP_RAW_MR || command == FI_UNMAP_KEY ? control_raw_key(command, argument)
                                                             : control_deferred_work(*this, command, argument);
}

int Domain::open_operations(const char* name, void** table) {
  return fabric->persona.is_gni ? gni::open_domain_operations(name, table) : -FI_ENOSYS;
}

std::shared_ptr<core::Worker> Domain::make_worker(const core::Context& context) {
  return core::Worker::make(link::kernel::service(), context.config().link, core.regions, context.lock());
}

core::Config Domain::context_config(const fi_info& info, size_t count) const {
  const fi_tx_attr transmit = info.tx_attr != nullptr ? *info.tx_attr : fi_tx_attr{};
  const uint64_t asked = info.caps | (info.rx_attr != nullptr ? info.rx_attr->caps : 0);
  const link::Bytes own_key = auth_key_of(info.ep_attr);
  constexpr uint64_t after_read =
      FI_ORDER_RAR | FI_ORDER_WAR | FI_ORDER_RMA_RAR | FI_ORDER_RMA_WAR | FI_ORDER_ATOMIC_WAR;
  core::Config config = fabric->settings.context_config(count, !own_key.empty() ? own_key : link::Bytes(auth_key));
  config.queue_size = std::clamp(transmit.size, queue_size_default, queue_size_max);
  config.keep_reads_in_order = (transmit.msg_order & after_read) != 0;
  config.keep_sends_behind_reads = (transmit.msg_order & FI_ORDER_SAR) != 0;
  config.directed_receives = (asked & (FI_DIRECTED_RECV | tagged_directed_receive)) != 0;
  config.directs_only_tagged = (asked & FI_DIRECTED_RECV) == 0;
  config.sources = (asked & FI_SOURCE) != 0;
  const bool is_connected = info.ep_attr != nullptr && info.ep_attr->type == FI_EP_MSG;
  config.source_errors = config.sources && (asked & FI_SOURCE_ERR) != 0 && !is_connected;
  config.is_target = (asked & (FI_REMOTE_READ | FI_REMOTE_WRITE)) != 0 || (asked & (FI_READ | FI_WRITE)) == 0;
  tunables.apply(config);
  return config;
}

}  // namespace weft::ofi
