#include "ofi/endpoint/endpoint.hpp"

#include "ofi/endpoint/shared_contexts.hpp"
#include "ofi/memory_region.hpp"
#include "ofi/transfers.hpp"

namespace weft::ofi {
namespace {

int refuse_accept(fid_ep* /*object*/, const void* /*data*/, size_t /*size*/) {
  throw Error(FI_ENOSYS, "only an FI_EP_MSG endpoint connects");
}

int refuse_connect(fid_ep* object, const void* address, const void* data, size_t size) {
  required(static_cast<const std::byte*>(address), "addr");
  return refuse_accept(object, data, size);
}

fi_ops_cm connectionless_operations{.size = sizeof(fi_ops_cm),
                                    .setname = guarded<set_endpoint_name>,
                                    .getname = guarded<get_endpoint_name>,
                                    .getpeer = [](fid_ep*, void*, size_t*) { return -FI_ENOTCONN; },
                                    .connect = guarded<refuse_connect>,
                                    .listen = not_offered,
                                    .accept = guarded<refuse_accept>,
                                    .reject = not_offered,
                                    .shutdown = [](fid_ep*, uint64_t) { return -FI_ENOTCONN; },
                                    .join = not_offered};

}  // namespace

int set_endpoint_name(fid* object, void* address, size_t size) {
  Endpoint& endpoint = Endpoint::live(object).base();
  endpoint.set_name(endpoint.domain->format.decode(&required(static_cast<std::byte*>(address), "addr"), size));
  return 0;
}

int get_endpoint_name(fid* object, void* address, size_t* size) {
  const Endpoint& endpoint = Endpoint::of(object).base();
  return endpoint.domain->format.write(endpoint.name(), address, required(size, "addrlen"));
}

Endpoint::Endpoint(Domain& domain, size_t fclass, std::shared_ptr<core::Context> core, void* context)
    : Object(fclass, context), domain(domain), core(std::move(core)), bindings_(domain, *this->core, fclass) {
  ops = &endpoint_operations;
  cm = &connectionless_operations;
  msg = &message_operations;
  tagged = &tagged_operations;
  rma = &rma_operations;
  atomic = &atomic_operations;
  collective = &collective_operations;
}

EndpointAlias::EndpointAlias(Endpoint& original)
    : Endpoint(*original.domain, original.fid.fclass, original.core, original.fid.context), original_(original) {
  base_ = &original.base();
  cm = original.cm;
  transmit_flags = original.transmit_flags;
  receive_flags = original.receive_flags;
}

int Endpoint::bind(struct fid* other, uint64_t flags) {
  if (CompletionQueue* const queue = CompletionQueue::from(other)) {
    bindings().bind(*queue, flags);
  } else if (Counter* const counter = Counter::from(other)) {
    bindings().bind(*counter, flags);
  } else if (EventQueue::from(other) != nullptr) {
    bind_events(base_->events_, other);
  } else if (const SharedTransmitContext* const shared = SharedTransmitContext::from(other)) {
    base_->transmit_flags |= shared->flags;
  } else if (AddressVector* const addresses = AddressVector::from(other)) {
    base_->bind_addresses(*addresses);
  } else if (const Endpoint* const receives = from(other); receives != nullptr && other->fclass == FI_CLASS_SRX_CTX) {
    base_->bind_shared_receive(static_cast<SharedReceiveContext&>(receives->base()));
  } else if (MemoryRegion::from(other) == nullptr) {  // Every endpoint serves its domain's regions as it is.
    throw Error(FI_EINVAL,
                "an endpoint binds only weft's queues, counters, address vectors, regions and shared contexts");
  }
  return 0;
}

uint64_t& Endpoint::default_flags(uint64_t direction) {
  if (((direction & FI_TRANSMIT) != 0) == ((direction & FI_RECV) != 0)) {
    throw Error(FI_EINVAL, "default flags are of either FI_TRANSMIT or FI_RECV");
  }
  return (direction & FI_TRANSMIT) != 0 ? transmit_flags : receive_flags;
}

int Endpoint::control(int command, void* argument) {
  if (command == FI_ENABLE) {
    base_->enable();
  } else if (command == FI_GETOPSFLAG) {
    uint64_t& flags = required(static_cast<uint64_t*>(argument), "arg");
    flags = default_flags(flags);
  } else if (command == FI_SETOPSFLAG) {
    const uint64_t flags = required(static_cast<uint64_t*>(argument), "arg");
    default_flags(flags) = flags & ~(FI_TRANSMIT | FI_RECV);
  } else if (command == FI_ALIAS) {
    const auto& request = required(static_cast<struct fi_alias*>(argument), "arg");
    auto alias = std::make_unique<EndpointAlias>(*this);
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

int Endpoint::close() {
  domain->core.triggers.cancel(
      [&](const core::Counter& /*any*/, const core::Triggers::Trigger& trigger) { return trigger.endpoint == this; },
      false);
  bindings_.leave();
  const link::Failure loss = finish();
  if (events_) {
    events_->forget(&fid);
  }
  return -loss.code;
}

void Endpoint::cancel(void* context) {
  const auto is_it = [&](const core::Counter& /*any*/, const core::Triggers::Trigger& trigger) {
    return trigger.endpoint == base_ && trigger.context == context;
  };
  if (domain->core.triggers.cancel(is_it, true, 1) == 0) {
    core->cancel(context);
  }
}

const link::Address& Endpoint::name() const { throw Error(FI_EINVAL, "a shared context has no address"); }

void Endpoint::set_name(const link::Address& /*wish*/) {
  throw Error(FI_EOPBADSTATE, "a shared context has no address");
}

void Endpoint::bind_addresses(AddressVector& /*addresses*/) {
  throw Error(FI_EOPBADSTATE, "a shared context uses the address vectors of its endpoints");
}

void Endpoint::bind_shared_receive(SharedReceiveContext& /*receives*/) {
  throw Error(FI_EINVAL, "only a plain endpoint has a shared receive context");
}

int Endpoint::open_context(size_t /*fclass*/, int /*index*/, uint64_t /*flags*/, fid_ep** /*result*/,
                           void* /*context*/) {
  throw Error(FI_EINVAL, "only a scalable endpoint has contexts");
}

void Endpoint::set_min_multi_receive(size_t bytes) { core->set_min_multi_receive_bytes(bytes); }

}  // namespace weft::ofi
