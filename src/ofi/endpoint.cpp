#include "ofi/endpoint.hpp"

#include "ofi/offer.hpp"
#include "ofi/passive_endpoint.hpp"
#include "ofi/transfers.hpp"

namespace weft::ofi {

using Role = link::Port::Role;

Endpoint::Endpoint(Domain& domain, size_t fclass, const fi_info& info, void* context)
    : Object(fclass, context),
      domain(domain),
      transmit_flags(info.tx_attr != nullptr ? info.tx_attr->op_flags : 0),
      receive_flags(info.rx_attr != nullptr ? info.rx_attr->op_flags : 0) {
  const fi_ep_attr& attributes = required(info.ep_attr, "info->ep_attr");
  if (attributes.type > FI_EP_RDM || (fclass == FI_CLASS_SEP && attributes.type == FI_EP_MSG)) {
    throw Error(FI_EINVAL, "an endpoint is FI_EP_RDM, FI_EP_DGRAM or FI_EP_MSG, and a scalable one is not FI_EP_MSG");
  }
  if (fclass == FI_CLASS_SEP) {
    const auto own = [](size_t count) { return count == FI_SHARED_CONTEXT ? 1 : std::max<size_t>(count, 1); };
    context_counts_ = {own(attributes.rx_ctx_cnt), own(attributes.tx_ctx_cnt)};
  }
  const size_t count = std::max(context_counts_[0], context_counts_[1]);
  if (count > contexts_max) {
    throw Error(FI_EINVAL, "a scalable endpoint has up to ", contexts_max, " contexts each way (max_ep_tx_ctx), not ",
                count);
  }
  const core::Worker::Config config = domain.worker_config(info, count);
  site_ = std::make_shared<Site>(domain.core, config, count, attributes.type, domain.fabric->settings);
  worker = &site_->worker(0);
  open_port(info, config);
  set_tables();
}

Endpoint::Endpoint(Domain& domain, const fi_rx_attr* attributes, void* context)
    : Object(FI_CLASS_SRX_CTX, context),
      domain(domain),
      receive_flags(attributes != nullptr ? attributes->op_flags : 0) {
  const fi_info info{.caps = attributes != nullptr && attributes->caps != 0 ? attributes->caps : domain.caps};
  site_ = std::make_shared<Site>(domain.core, domain.worker_config(info, 1), 1, FI_EP_RDM, domain.fabric->settings);
  worker = &site_->worker(0);
  set_tables();
}

Endpoint::Endpoint(Endpoint& parent, size_t fclass, size_t index, void* context)
    : Object(fclass, context),
      domain(*parent.domain),
      worker(&parent.site_->worker(index)),
      transmit_flags(parent.transmit_flags),
      receive_flags(parent.receive_flags),
      base_(fclass == parent.fid.fclass ? parent.base_ : this),
      parent_(parent),
      index_(index),
      site_(parent.site_) {
  set_tables();
}

void Endpoint::set_tables() {
  ops = &endpoint_operations;
  cm = &connection_operations;
  msg = &message_operations;
  tagged = &tagged_operations;
  rma = &rma_operations;
  atomic = &atomic_operations;
  collective = &collective_operations;
}

void Endpoint::open_port(const fi_info& info, const core::Worker::Config& config) {
  if (const auto request = config.connected ? PassiveEndpoint::claim_request(info.handle) : std::nullopt) {
    // The handshake has held the peer to the listener's key, and regions will hold it to this endpoint's.
    if (config.auth != request->port->credentials().auth) {
      PassiveEndpoint::abandon_request(request->peer, *request->port);
      throw Error(FI_EACCES, "an accepting endpoint needs the authorization key of its passive endpoint");
    }
    site_->port = request->port;
    connection.requester = request->peer;
    connection.peer = request->name;
    return;
  }
  binding_ = domain->fabric->binding(info);
  binding_.wish.context_count = static_cast<uint8_t>(site_->worker_count());
  if (const auto address = config.connected ? PassiveEndpoint::yield_address(info.handle) : std::nullopt) {
    binding_.wish = *address;
  }
  site_->port = link::kernel::open_port(binding_, config.connected ? Role::active : Role::connectionless, config.auth,
                                        config.link);
}

void Endpoint::listen_at(const link::Address& wish) {
  require_disabled("give a name to");
  if (parent_ || connection.requester) {
    throw Error(FI_EINVAL, "a context has its endpoint's name, and an accepting endpoint its listener's");
  }
  link::kernel::Binding binding = binding_;
  binding.wish = domain->format.binding(wish).wish;
  binding.wish.context_count = binding_.wish.context_count;
  rebind(site_->port, binding, worker->config().link);
}

int Endpoint::close() {
  domain->core.triggers.cancel(
      [&](const core::Counter& /*any*/, const core::Triggers::Trigger& trigger) { return trigger.endpoint == this; },
      false);
  for (const Binding& binding : bindings_) {
    if (binding.joined) {
      binding.crew().remove(*worker);
    }
  }
  if (connection.requester && !connection.begun) {
    PassiveEndpoint::abandon_request(*connection.requester, *site_->port);
  }
  link::Failure loss;
  if (!parent_) {
    loss = site_->close();
  } else if (base_ == this) {
    const bool sending = fid.fclass == FI_CLASS_TX_CTX;
    worker->detach(sending);
    parent_->contexts_open_[sending ? 1 : 0][index_] = false;
  }
  if (connection.events) {
    connection.events->forget(&fid);
  }
  return -loss.code;
}

void Endpoint::require_disabled(const char* action) const {
  if (site_->is_started() || !site_->port) {
    throw Error(FI_EOPBADSTATE, "cannot ", action, " an endpoint that is enabled, or is only a context");
  }
}

uint64_t& Endpoint::default_flags(uint64_t direction) {
  if (((direction & FI_TRANSMIT) != 0) == ((direction & FI_RECV) != 0)) {
    throw Error(FI_EINVAL, "default flags are of either FI_TRANSMIT or FI_RECV");
  }
  return (direction & FI_TRANSMIT) != 0 ? transmit_flags : receive_flags;
}

int Endpoint::control(int command, void* argument) {
  if (command == FI_ENABLE) {
    enable();
  } else if (command == FI_GETOPSFLAG) {
    uint64_t& flags = required(static_cast<uint64_t*>(argument), "arg");
    flags = default_flags(flags);
  } else if (command == FI_SETOPSFLAG) {
    const uint64_t flags = required(static_cast<uint64_t*>(argument), "arg");
    default_flags(flags) = flags & ~(FI_TRANSMIT | FI_RECV);
  } else if (command == FI_ALIAS) {
    const auto& request = required(static_cast<struct fi_alias*>(argument), "arg");
    auto alias = std::make_unique<Endpoint>(*this, fid.fclass, index_, fid.context);
    alias->default_flags(request.flags) = request.flags & ~(FI_TRANSMIT | FI_RECV);
    required(request.fid, "the place for the alias") = &alias->fid;
    (void)alias.release();
  } else {
    return -FI_ENOSYS;
  }
  return 0;
}

int Endpoint::open_operations(const char* name, void** table) {
  return domain->fabric->persona.is_gni ? gni::open_endpoint_operations(name, table) : -FI_ENOSYS;
}

int Endpoint::open_context(size_t fclass, int index, uint64_t flags, fid_ep** result, void* context) {
  const size_t side = fclass == FI_CLASS_TX_CTX ? 1 : 0;
  const auto position = static_cast<size_t>(index);
  if (fid.fclass != FI_CLASS_SEP || position >= context_counts_[side] || contexts_open_[side][position]) {
    throw Error(FI_EINVAL, "context ", index, " is open already, or is not one of this endpoint's ",
                context_counts_[side]);
  }
  open<Endpoint>(result, *this, fclass, position, context);
  contexts_open_[side][position] = true;
  if (flags != 0) {
    of(*result).default_flags(side == 1 ? FI_TRANSMIT : FI_RECV) = flags;
  }
  return 0;
}

void Endpoint::cancel(void* context) {
  const auto is_it = [&](const core::Counter& /*any*/, const core::Triggers::Trigger& trigger) {
    return trigger.endpoint == base_ && trigger.context == context;
  };
  if (domain->core.triggers.cancel(is_it, true, 1) == 0) {
    worker->cancel(context);
  }
}

SharedTransmit::SharedTransmit(Domain& domain, const fi_tx_attr* attributes, void* context)
    : Object(FI_CLASS_STX_CTX, context), domain(domain), flags(attributes != nullptr ? attributes->op_flags : 0) {
  static fi_ops_ep none{sizeof(fi_ops_ep), not_offered, not_offered, not_offered,
                        not_offered,       not_offered, not_offered, not_offered};
  ops = &none;
}

}  // namespace weft::ofi
