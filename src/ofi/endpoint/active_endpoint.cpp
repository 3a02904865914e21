#include "ofi/endpoint/active_endpoint.hpp"

#include "ofi/endpoint/passive_endpoint.hpp"

namespace weft::ofi {

ActiveEndpoint::ActiveEndpoint(Domain& domain, size_t fclass, const fi_info& info, size_t context_count, void* context)
    : ActiveEndpoint(
          domain, fclass,
          std::make_shared<runtime::EndpointGroup>(domain.core, domain.context_config(info, context_count),
                                                   context_count, info.ep_attr->type, domain.fabric->settings),
          context) {
  transmit_flags = info.tx_attr != nullptr ? info.tx_attr->op_flags : 0;
  receive_flags = info.rx_attr != nullptr ? info.rx_attr->op_flags : 0;
}

ActiveEndpoint::ActiveEndpoint(Domain& domain, size_t fclass, std::shared_ptr<runtime::EndpointGroup> group,
                               void* context)
    : Endpoint(domain, fclass, group->contexts().front(), context), group_(std::move(group)) {}

void ActiveEndpoint::open_port(const fi_info& info, link::Port::Role role, const std::optional<link::Address>& wish) {
  binding_ = domain->fabric->binding(info);
  binding_.wish.context_count = static_cast<uint8_t>(group_->contexts().size());
  binding_.wish = wish.value_or(binding_.wish);
  group_->port = link::kernel::open_port(binding_, role, core->config().auth, core->config().link);
}

void ActiveEndpoint::require_disabled(const char* action) const {
  if (group_->is_started()) {
    throw Error(FI_EOPBADSTATE, "cannot ", action, " an endpoint that is enabled");
  }
}

void ActiveEndpoint::set_name(const link::Address& wish) {
  require_disabled("give a name to");
  link::kernel::Binding binding = binding_;
  binding.wish = domain->format.binding(wish).wish;
  binding.wish.context_count = binding_.wish.context_count;
  rebind(group_->port, binding, core->config().link);
}

void ActiveEndpoint::bind_addresses(AddressVector& addresses) {
  if (addresses_ && &*addresses_ == &addresses) {
    return;
  }
  require_disabled("bind an address vector to");
  if (addresses_ || &*addresses.domain != &*domain) {
    throw Error(FI_EINVAL, "an endpoint has one address vector, from its own domain");
  }
  for (const auto& context : group_->contexts()) {
    const std::lock_guard lock(*context->lock());
    context->routes().bind(addresses.table);
  }
  addresses_ = Use(addresses);
}

void PlainEndpoint::bind_shared_receive(SharedReceiveContext& receives) {
  if (core->worker() != nullptr) {
    throw Error(FI_EOPBADSTATE, "cannot bind a shared receive context to an endpoint after fi_enable");
  }
  if (&*receives.domain != &*domain || (shared_receive_ && &*shared_receive_ != &receives)) {
    throw Error(FI_EINVAL, "an endpoint has one shared receive context, from its own domain");
  }
  core->share_receives(*receives.core);
  shared_receive_ = Use(receives);
}

void PlainEndpoint::enable() {
  // After a failure to start, the application may call again.
  if (core->worker() == nullptr) {
    prepare();
    if (bindings().empty() && !shared_receive_) {
      throw Error(FI_ENOCQ, "cannot enable an endpoint without a completion queue or counter");
    }
    if (shared_receive_) {
      shared_receive_->serve(*this);
    }
    core->attach(choose_worker());
  }
  group_->start();
  bindings().join();
}

ConnectionlessEndpoint::ConnectionlessEndpoint(Domain& domain, const fi_info& info, void* context)
    : PlainEndpoint(domain, info, context) {
  open_port(info, link::Port::Role::connectionless);
}

void ConnectionlessEndpoint::prepare() {
  if (!has_addresses()) {
    throw Error(FI_ENOAV, "cannot enable an endpoint without an address vector");
  }
}

}  // namespace weft::ofi
