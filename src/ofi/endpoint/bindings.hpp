#pragma once

#include <array>
#include <vector>

#include "core/context.hpp"
#include "ofi/completion_queue.hpp"
#include "ofi/counter.hpp"

namespace weft::ofi {

/// The completion queues and counters that are bound to one fid_ep.
class Bindings {
 public:
  /// A transmit or receive context, as `fclass` says, binds its own direction whatever the flags are.
  Bindings(Domain& domain, core::Context& context, size_t fclass)
      : domain_(domain), context_(context), fclass_(fclass) {}

  void bind(CompletionQueue& queue, uint64_t flags);
  void bind(Counter& counter, uint64_t flags);
  /// Adds those of the shared receive context that this endpoint uses.
  void inherit(Bindings& shared);

  /// Between these two, reading any of the queues or counters polls the context's worker.
  void join();
  void leave();

  /// The queue or counter through which the application is likeliest to poll, as a name for it.
  const void* affinity() const;
  bool empty() const { return entries_.empty(); }
  /// Whether an operation with these flags gets an entry when it succeeds.
  bool reports(bool sending, uint64_t flags) const {
    return !selective_[sending ? 1 : 0] || (flags & FI_COMPLETION) != 0;
  }
  bool counts_sends() const { return counts_sends_; }

 private:
  struct Entry {
    Use<CompletionQueue> queue;
    Use<Counter> counter;

    core::ProgressSet& progress_set() const { return queue ? queue->progress_set : counter->progress_set; }
  };

  void add(Entry entry);

  // Index 0 is the receive side, and 1 the transmit side.
  std::array<bool, 2> selective_{};
  std::array<bool, 2> has_queue_{};
  bool counts_sends_ = false;
  bool has_joined_ = false;
  size_t joined_count_ = 0;  ///< The first this many entries have the worker in their progress sets.
  std::vector<Entry> entries_;
  Domain& domain_;
  core::Context& context_;
  size_t fclass_;
};

}  // namespace weft::ofi
