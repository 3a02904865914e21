#include "ofi/endpoint/shared_contexts.hpp"

namespace weft::ofi {
namespace {

std::shared_ptr<core::Context> make_receive_context(Domain& domain, const fi_rx_attr* attributes) {
  const fi_info info{.caps = attributes != nullptr && attributes->caps != 0 ? attributes->caps : domain.caps};
  return std::make_shared<core::Context>(domain.core, domain.context_config(info, 1));
}

}  // namespace

SharedReceiveContext::SharedReceiveContext(Domain& domain, const fi_rx_attr* attributes, void* context)
    : Endpoint(domain, FI_CLASS_SRX_CTX, make_receive_context(domain, attributes), context) {
  receive_flags = attributes != nullptr ? attributes->op_flags : 0;
}

void SharedReceiveContext::serve(Endpoint& endpoint) {
  endpoint.bindings().inherit(bindings());
  // A directed receive names its source in the address vector of the first endpoint.
  const std::lock_guard lock(*core->lock());
  if (!core->routes().table()) {
    core->routes().bind(endpoint.core->routes().table());
  }
}

SharedTransmitContext::SharedTransmitContext(Domain& domain, const fi_tx_attr* attributes, void* context)
    : Object(FI_CLASS_STX_CTX, context), domain(domain), flags(attributes != nullptr ? attributes->op_flags : 0) {
  static fi_ops_ep none{sizeof(fi_ops_ep), not_offered, not_offered, not_offered,
                        not_offered,       not_offered, not_offered, not_offered};
  ops = &none;
}

}  // namespace weft::ofi
