#include "ofi/endpoint/scalable_endpoint.hpp"

namespace weft::ofi {
namespace {

size_t checked_count(size_t asked) {
  if (asked > contexts_max && asked != FI_SHARED_CONTEXT) {
    throw Error(FI_EINVAL, "a scalable endpoint has up to ", contexts_max, " contexts each way (max_ep_tx_ctx), not ",
                asked);
  }
  return asked == FI_SHARED_CONTEXT ? 1 : std::max<size_t>(asked, 1);
}

}  // namespace

ScalableEndpoint::ScalableEndpoint(Domain& domain, const fi_info& info, void* context)
    : ActiveEndpoint(domain, FI_CLASS_SEP, info,
                     std::max(checked_count(info.ep_attr->tx_ctx_cnt), checked_count(info.ep_attr->rx_ctx_cnt)),
                     context),
      transmit_{checked_count(info.ep_attr->tx_ctx_cnt)},
      receive_{checked_count(info.ep_attr->rx_ctx_cnt)} {
  open_port(info, link::Port::Role::connectionless);
  for (const auto& one : group_->contexts()) {
    one->attach(domain.make_worker(*one));
  }
  bindings().join();
}

void ScalableEndpoint::enable() {
  if (!has_addresses()) {
    throw Error(FI_ENOAV, "cannot enable an endpoint without an address vector");
  }
  group_->start();
}

int ScalableEndpoint::open_context(size_t fclass, int index, uint64_t flags, fid_ep** result, void* context) {
  Direction& contexts = direction(fclass);
  const auto position = static_cast<size_t>(index);
  if (position >= contexts.count || contexts.is_open[position]) {
    throw Error(FI_EINVAL, "context ", index, " is open already, or is not one of this endpoint's ", contexts.count);
  }
  open<ScalableContext>(result, *this, fclass, position, group_->contexts()[position], context);
  contexts.is_open[position] = true;
  if (flags != 0) {
    of(*result).default_flags(fclass == FI_CLASS_TX_CTX ? FI_TRANSMIT : FI_RECV) = flags;
  }
  return 0;
}

void ScalableEndpoint::set_min_multi_receive(size_t bytes) {
  for (const auto& context : group_->contexts()) {
    context->set_min_multi_receive_bytes(bytes);
  }
}

ScalableContext::ScalableContext(ScalableEndpoint& endpoint, size_t fclass, size_t index,
                                 std::shared_ptr<core::Context> core, void* context)
    : Endpoint(*endpoint.domain, fclass, std::move(core), context), endpoint_(endpoint), index_(index) {
  transmit_flags = endpoint.transmit_flags;
  receive_flags = endpoint.receive_flags;
  bindings().join();
}

// Some clients enable the contexts before they bind an address vector. The endpoint's own fi_enable then starts them.
void ScalableContext::enable() {
  if (endpoint_->has_addresses()) {
    endpoint_->enable();
  }
}

void ScalableContext::set_name(const link::Address& /*wish*/) {
  throw Error(FI_EINVAL, "a context has its endpoint's name");
}

link::Failure ScalableContext::finish() {
  core->detach(fid.fclass == FI_CLASS_TX_CTX);
  endpoint_->on_context_closed(fid.fclass, index_);
  return {};
}

}  // namespace weft::ofi
