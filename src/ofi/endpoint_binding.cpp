// What an endpoint is bound to, and its enabling, which puts that to work.
#include "ofi/endpoint.hpp"
#include "ofi/memory_region.hpp"

namespace weft::ofi {

int Endpoint::bind(struct fid* other, uint64_t flags) {
  if (base_ != this) {
    return base_->bind(other, flags);
  }
  if (CompletionQueue* const queue = CompletionQueue::from(other)) {
    bind_queue(*queue, flags);
  } else if (Counter* const counter = Counter::from(other)) {
    bind_counter(*counter, flags);
  } else if (EventQueue::from(other) != nullptr) {
    bind_events(connection.events, other);
  } else if (const SharedTransmit* const shared = SharedTransmit::from(other)) {
    transmit_flags |= shared->flags;
  } else if (AddressVector* const addresses = AddressVector::from(other)) {
    bind_addresses(*addresses);
  } else if (Endpoint* const receives = from(other); receives != nullptr && other->fclass == FI_CLASS_SRX_CTX) {
    bind_shared_receive(receives->base());
  } else if (MemoryRegion::from(other) == nullptr) {  // Every endpoint serves its domain's regions as it is.
    throw Error(FI_EINVAL,
                "an endpoint binds only weft's queues, counters, address vectors, regions and shared contexts");
  }
  return 0;
}

void Endpoint::bind_addresses(AddressVector& addresses) {
  Use<AddressVector>& bound = parent_ ? parent_->addresses_ : addresses_;  // A context has its endpoint's.
  if (bound && &*bound == &addresses) {
    return;
  }
  require_disabled("bind an address vector to");
  if (bound || &*addresses.domain != &*domain) {
    throw Error(FI_EINVAL, "an endpoint has one address vector, from its own domain");
  }
  for (size_t index = 0; index < site_->worker_count(); ++index) {
    site_->worker(index).bind(addresses.table);
  }
  bound = Use(addresses);
}

void Endpoint::bind_shared_receive(Endpoint& receives) {
  require_disabled("bind a shared receive context to");
  if (fid.fclass != FI_CLASS_EP || &*receives.domain != &*domain ||
      (shared_receive_ && &*shared_receive_ != &receives)) {
    throw Error(FI_EINVAL, "only a plain endpoint has a shared receive context: one, from its own domain");
  }
  worker->share_mailbox(*receives.worker);
  shared_receive_ = Use(receives);
}

void Endpoint::bind_queue(CompletionQueue& queue, uint64_t flags) {
  if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0 || (flags & (FI_TRANSMIT | FI_RECV)) == 0) {
    throw Error(FI_EBADFLAGS,
                "a completion queue is bound with FI_TRANSMIT, FI_RECV or both, and FI_SELECTIVE_COMPLETION");
  }
  // A context has one direction, whatever the flags say.
  const std::array<bool, 2> directions{
      fid.fclass == FI_CLASS_RX_CTX || ((flags & FI_RECV) != 0 && fid.fclass != FI_CLASS_TX_CTX),
      fid.fclass == FI_CLASS_TX_CTX || ((flags & FI_TRANSMIT) != 0 && fid.fclass != FI_CLASS_RX_CTX)};
  if (&*queue.domain != &*domain || (directions[0] && has_queue_[0]) || (directions[1] && has_queue_[1])) {
    throw Error(FI_EINVAL, "an endpoint has one completion queue each way, from its own domain");
  }
  bindings_.push_back({.queue = Use(queue)});
  for (const size_t side : {0U, 1U}) {
    if (directions[side]) {
      worker->bind(side == 1, queue.queue);
      has_queue_[side] = true;
      selective_[side] = (flags & FI_SELECTIVE_COMPLETION) != 0;
    }
  }
  join_crews();
}

void Endpoint::bind_counter(Counter& counter, uint64_t flags) {
  // In the order of core::Worker::Event.
  static constexpr std::array<uint64_t, 6> events{FI_SEND, FI_RECV, FI_WRITE, FI_READ, FI_REMOTE_WRITE, FI_REMOTE_READ};
  if ((flags & ~(FI_SEND | FI_RECV | FI_WRITE | FI_READ | FI_REMOTE_WRITE | FI_REMOTE_READ)) != 0) {
    throw Error(FI_EBADFLAGS,
                "a counter counts FI_SEND, FI_RECV, FI_READ, FI_WRITE, FI_REMOTE_READ and FI_REMOTE_WRITE");
  }
  if (&*counter.domain != &*domain) {
    throw Error(FI_EINVAL, "the counter belongs to another domain");
  }
  // A context has one direction, whatever the flags say.
  constexpr uint64_t outbound = FI_SEND | FI_WRITE | FI_READ;
  flags &= fid.fclass == FI_CLASS_TX_CTX ? outbound : fid.fclass == FI_CLASS_RX_CTX ? ~outbound : flags;
  for (size_t event = 0; event < events.size(); ++event) {
    const core::Counter* const bound =
        (flags & events[event]) != 0 ? worker->counter(static_cast<core::Worker::Event>(event)) : nullptr;
    if (bound != nullptr && bound != counter.counter.get()) {
      throw Error(FI_EINVAL, "the endpoint has another counter for ", name_of(&events[event], FI_TYPE_CAPS),
                  " already");
    }
  }
  bindings_.push_back({.counter = Use(counter)});
  for (size_t event = 0; event < events.size(); ++event) {
    if ((flags & events[event]) != 0) {
      worker->bind(static_cast<core::Worker::Event>(event), counter.counter);
    }
  }
  counts_sends_ |= (flags & FI_SEND) != 0;
  join_crews();
}

// Not before the worker has its final lock, which binding a shared receive context changes.
void Endpoint::join_crews() {
  for (Binding& binding : bindings_) {
    if (!binding.joined && (enabled_ || parent_)) {
      binding.crew().add(*worker);
      binding.joined = true;
    }
  }
}

void Endpoint::enable() {
  if (base_ != this) {
    base_->enable();
    return;
  }
  if (enabled_ || fid.fclass == FI_CLASS_SRX_CTX) {
    return;
  }
  const Endpoint& owner = parent_ ? *parent_ : *this;
  if (!worker->config().connected && !owner.addresses_) {
    // Some clients enable the contexts first; the scalable endpoint's own enable then starts them.
    if (parent_) {
      return;
    }
    throw Error(FI_ENOAV, "cannot enable an endpoint without an address vector");
  }
  if (worker->config().connected) {
    report_changes(*this);
  }
  if (fid.fclass == FI_CLASS_EP && bindings_.empty() && !shared_receive_) {
    throw Error(FI_ENOCQ, "cannot enable an endpoint without a completion queue or counter");
  }
  if (shared_receive_) {
    shared_receive_->worker->adopt_bindings(*worker);
    shared_receive_->selective_[0] |= !shared_receive_->has_queue_[0] && selective_[0];
    for (const Binding& binding : shared_receive_->bindings_) {
      bindings_.push_back(binding.queue ? Binding{.queue = Use(*binding.queue)}
                                        : Binding{.counter = Use(*binding.counter)});
    }
  }
  site_->start();
  enabled_ = true;
  join_crews();
}

}  // namespace weft::ofi
