#include "ofi/endpoint/bindings.hpp"

#include "ofi/offer.hpp"

namespace weft::ofi {

void Bindings::bind(CompletionQueue& queue, uint64_t flags) {
  if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0 || (flags & (FI_TRANSMIT | FI_RECV)) == 0) {
    throw Error(FI_EBADFLAGS,
                "a completion queue is bound with FI_TRANSMIT, FI_RECV or both, and FI_SELECTIVE_COMPLETION");
  }
  const std::array<bool, 2> directions{
      fclass_ == FI_CLASS_RX_CTX || ((flags & FI_RECV) != 0 && fclass_ != FI_CLASS_TX_CTX),
      fclass_ == FI_CLASS_TX_CTX || ((flags & FI_TRANSMIT) != 0 && fclass_ != FI_CLASS_RX_CTX)};
  if (&*queue.domain != &domain_ || (directions[0] && has_queue_[0]) || (directions[1] && has_queue_[1])) {
    throw Error(FI_EINVAL, "an endpoint has one completion queue each way, from its own domain");
  }
  add({.queue = Use(queue)});
  const std::lock_guard lock(*context_.lock());
  for (const size_t side : {0U, 1U}) {
    if (directions[side]) {
      context_.completions().bind(side == 1, queue.queue);
      has_queue_[side] = true;
      selective_[side] = (flags & FI_SELECTIVE_COMPLETION) != 0;
    }
  }
}

void Bindings::bind(Counter& counter, uint64_t flags) {
  using enum core::CounterEvent;
  static constexpr std::array<std::pair<uint64_t, core::CounterEvent>, 6> events{{{FI_SEND, send},
                                                                                  {FI_RECV, receive},
                                                                                  {FI_WRITE, write},
                                                                                  {FI_READ, read},
                                                                                  {FI_REMOTE_WRITE, remote_write},
                                                                                  {FI_REMOTE_READ, remote_read}}};
  constexpr uint64_t outbound = FI_SEND | FI_WRITE | FI_READ;
  constexpr uint64_t inbound = FI_RECV | FI_REMOTE_WRITE | FI_REMOTE_READ;
  if ((flags & ~(outbound | inbound)) != 0) {
    throw Error(FI_EBADFLAGS,
                "a counter counts FI_SEND, FI_RECV, FI_READ, FI_WRITE, FI_REMOTE_READ and FI_REMOTE_WRITE");
  }
  if (&*counter.domain != &domain_) {
    throw Error(FI_EINVAL, "the counter belongs to another domain");
  }
  flags &= fclass_ == FI_CLASS_TX_CTX ? outbound : fclass_ == FI_CLASS_RX_CTX ? inbound : flags;
  for (const auto& [flag, event] : events) {
    const core::Counter* const bound = (flags & flag) != 0 ? context_.completions().counter(event) : nullptr;
    if (bound != nullptr && bound != counter.counter.get()) {
      throw Error(FI_EINVAL, "the endpoint has another counter for ", name_of(&flag, FI_TYPE_CAPS), " already");
    }
  }
  add({.counter = Use(counter)});
  const std::lock_guard lock(*context_.lock());
  for (const auto& [flag, event] : events) {
    if ((flags & flag) != 0) {
      context_.completions().bind(event, counter.counter);
    }
  }
  counts_sends_ |= (flags & FI_SEND) != 0;
}

void Bindings::inherit(Bindings& shared) {
  for (const Entry& entry : shared.entries_) {
    add(entry.queue ? Entry{.queue = Use(*entry.queue)} : Entry{.counter = Use(*entry.counter)});
  }
  // Receives are posted to the shared context. If it has no queue of its own, it takes FI_SELECTIVE_COMPLETION from its
  // endpoints.
  shared.selective_[0] |= !shared.has_queue_[0] && selective_[0];
  const std::lock_guard lock(*context_.lock());
  shared.context_.completions().share_with(context_.completions());
}

const void* Bindings::affinity() const {
  const void* const receives = context_.completions().receives().queue().get();
  return receives != nullptr || empty() ? receives : &entries_.front().progress_set();
}

void Bindings::add(Entry entry) {
  entries_.push_back(std::move(entry));
  if (has_joined_) {
    join();
  }
}

void Bindings::join() {
  has_joined_ = true;
  for (; joined_count_ < entries_.size(); ++joined_count_) {
    entries_[joined_count_].progress_set().add(*context_.worker());
  }
}

void Bindings::leave() {
  has_joined_ = false;
  while (joined_count_ != 0) {
    entries_[--joined_count_].progress_set().remove(*context_.worker());
  }
}

}  // namespace weft::ofi
