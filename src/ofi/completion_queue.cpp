#include "ofi/completion_queue.hpp"

#include <cstring>

#include "core/direct_poll.hpp"
#include "os/log.hpp"

namespace weft::ofi {

static_assert(offsetof(core::Completion, tag) == offsetof(fi_cq_tagged_entry, tag));

/// The array that the caller of fi_cq_read has given.
template <typename Entry>
struct EntryArray {
  Entry* entries;
  size_t capacity;
  size_t size = 0;

  bool is_full() const { return size == capacity; }
  // Member by member, so that a completion can come in registers, and no wide load waits for narrow stores.
  bool take(const core::Completion& completion) {
    Entry& entry = entries[size++];
    entry.op_context = completion.context;
    if constexpr (sizeof entry >= sizeof(fi_cq_msg_entry)) {
      entry.flags = completion.flags;
      entry.len = completion.size;
    }
    if constexpr (sizeof entry >= sizeof(fi_cq_data_entry)) {
      entry.buf = completion.buffer;
      entry.data = completion.data;
    }
    if constexpr (sizeof entry >= sizeof(fi_cq_tagged_entry)) {
      entry.tag = completion.tag;
    }
    return true;
  }
};

template <typename Entry>
[[gnu::always_inline]] inline ssize_t CompletionQueue::pop(void* buffer, size_t count, fi_addr_t* sources) {
  if (buffer == nullptr && count != 0) [[unlikely]] {
    return -FI_EINVAL;
  }
  EntryArray<Entry> array{static_cast<Entry*>(buffer), count};
  const ssize_t result = queue->pop(count, [&](const core::Completion& completion, size_t index) {
    array.take(completion);
    if (sources != nullptr) {
      sources[index] = completion.source;
    }
  });
  return result != -FI_EAVAIL ? result : announce_error();
}

[[gnu::noinline]] ssize_t CompletionQueue::announce_error() {
  if (!domain->fabric->settings.dead_peer_errors && queue->drop_errors_of_dead_peers()) {
    return -FI_EAGAIN;
  }
  // Some callers follow the context of any error entry, and a null one would crash them.
  const link::Failure failure = domain->fabric->settings.null_context ? link::Failure() : queue->pop_anonymous_error();
  if (failure && last_printed_.exchange(failure.detail) != failure.detail) {
    os::log(os::Severity::job_alert, "fi_cq_read fails: ", explain_error(failure.detail, nullptr, 0));
  }
  return failure ? -failure.code : -FI_EAVAIL;
}

template <typename Entry>
[[gnu::always_inline]] inline ssize_t CompletionQueue::read(void* buffer, size_t count) {
  if (buffer == nullptr || queue->size() != 0) [[unlikely]] {
    return read_from<Entry>(buffer, count, nullptr);
  }
  EntryArray<Entry> array{static_cast<Entry*>(buffer), count};
  bool worked = false;
  try {
    worked = progress_set.progress([&](core::Worker& worker) { return core::poll_directly(worker, *queue, array); });
  } catch (const std::exception&) {
    if (array.size == 0) {
      throw;  // Otherwise the entries would be lost.
    }
  }
  return array.size != 0 ? static_cast<ssize_t>(array.size)
                         : finish_read<Entry>(array.entries, array.capacity, nullptr, worked);
}

template <typename Entry>
[[gnu::noinline]] ssize_t CompletionQueue::read_from(void* buffer, size_t count, fi_addr_t* sources) {
  // If more entries are waiting than the caller can take, it will call again, so this call need not poll.
  return finish_read<Entry>(buffer, count, sources, (count == 0 || queue->size() <= count) && progress_set.progress());
}

template <typename Entry>
[[gnu::noinline]] ssize_t CompletionQueue::finish_read(void* buffer, size_t count, fi_addr_t* sources,
                                                       bool has_worked) {
  if (queue->size() != 0) {
    return pop<Entry>(buffer, count, sources);
  }
  if (!has_worked) {
    progress_set.idle();
  }
  return -FI_EAGAIN;
}

template <typename Entry>
ssize_t CompletionQueue::wait_and_read(void* buffer, size_t count, fi_addr_t* sources, const void* condition,
                                       int timeout_ms) {
  // fi_cq(3): the pointer itself is the threshold.
  const size_t threshold =
      has_threshold_ ? std::clamp<size_t>(reinterpret_cast<size_t>(condition), 1, std::max<size_t>(count, 1)) : 1;
  if (const ssize_t taken = queue->size() > count ? pop<Entry>(buffer, count, sources) : -FI_EAGAIN;
      taken != -FI_EAGAIN) {
    return taken;  // As in read(): the caller will be back.
  }
  const uint64_t signals_before = signals_;
  ssize_t result = -FI_EAGAIN;
  wait(timeout_ms, OnSignal::give_up, [&] {
    if (queue->has(threshold)) {
      result = pop<Entry>(buffer, count, sources);
    }
    return result != -FI_EAGAIN || (signal_pending_.load() && signal_pending_.exchange(false)) ||
           signals_ != signals_before;
  });
  return result == -FI_EAGAIN ? pop<Entry>(buffer, count, sources) : result;
}

void CompletionQueue::signal() {
  signal_pending_ = true;
  ++signals_;
  queue->ring();
}

ssize_t CompletionQueue::read_error(fi_cq_err_entry& entry) {
  const auto error = queue->pop_error();
  // Loops of peeks that miss, and OpenSHMEM's retries, come through here and never find the queue empty.
  if (!error || error->completion.failure.code == FI_ENOMSG) {
    progress_set.idle();
  }
  if (!error) {
    return -FI_EAGAIN;
  }
  const core::Completion& completion = error->completion;
  std::memcpy(&entry, &completion, sizeof(fi_cq_tagged_entry));
  entry.olen = completion.overflow;
  // Such a runtime must hear of a silent peer, and Open MPI survives only the second code.
  const bool is_silence = !domain->fabric->settings.dead_peer_errors && completion.failure.code == FI_ETIMEDOUT;
  entry.err = is_silence ? FI_EHOSTUNREACH : completion.failure.code;
  entry.prov_errno = completion.failure.detail;
  const uint32_t version = domain->fabric->version;
  const std::lock_guard lock(error_mutex_);
  set_error_data(entry, version, error->stranger ? domain->format.encode(*error->stranger) : std::vector<std::byte>(),
                 error_data_);
  // From version 1.20 on the source follows, whatever headers this was built with.
  if (version >= FI_VERSION(1, 20)) {
    std::memcpy(reinterpret_cast<std::byte*>(&entry) + offsetof(fi_cq_err_entry, err_data_size) + sizeof(size_t),
                &completion.source, sizeof completion.source);
  }
  return 1;
}

namespace {

template <typename Entry>
struct Format {
  static ssize_t read(fid_cq* queue, void* buffer, size_t count) {
    return CompletionQueue::of(queue).read<Entry>(buffer, count);
  }
  static ssize_t read_from(fid_cq* queue, void* buffer, size_t count, fi_addr_t* sources) {
    return CompletionQueue::of(queue).read_from<Entry>(buffer, count, sources);
  }
  static ssize_t wait(fid_cq* queue, void* buffer, size_t count, const void* condition, int timeout_ms) {
    return wait_from(queue, buffer, count, nullptr, condition, timeout_ms);
  }
  static ssize_t wait_from(fid_cq* queue, void* buffer, size_t count, fi_addr_t* sources, const void* condition,
                           int timeout_ms) {
    return CompletionQueue::of(queue).wait_and_read<Entry>(buffer, count, sources, condition, timeout_ms);
  }
  static ssize_t read_error(fid_cq* queue, fi_cq_err_entry* entry, uint64_t /*flags*/) {
    return CompletionQueue::of(queue).read_error(required(entry, "buf"));
  }
  static int signal(fid_cq* queue) {
    CompletionQueue::of(queue).signal();
    return 0;
  }
  static const char* explain(fid_cq* /*queue*/, int detail, const void* /*data*/, char* buffer, size_t size) {
    return explain_error(detail, buffer, size);
  }

  static inline fi_ops_cq operations{.size = sizeof(fi_ops_cq),
                                     .read = flat_guarded<read>,
                                     .readfrom = guarded<read_from>,
                                     .readerr = guarded<read_error>,
                                     .sread = guarded<wait>,
                                     .sreadfrom = guarded<wait_from>,
                                     .signal = signal,
                                     .strerror = explain};
};

}  // namespace

CompletionQueue::CompletionQueue(Domain& domain, fi_cq_attr& attributes, void* context)
    : Object(FI_CLASS_CQ, context),
      Waitable(attributes.wait_obj, attributes.wait_set),
      domain(domain),
      queue(std::make_shared<core::CompletionQueue>(alarm())),
      progress_set(domain.core),
      has_threshold_(attributes.wait_cond == FI_CQ_COND_THRESHOLD) {
  const std::array formats{&Format<fi_cq_entry>::operations, &Format<fi_cq_entry>::operations,
                           &Format<fi_cq_msg_entry>::operations, &Format<fi_cq_data_entry>::operations,
                           &Format<fi_cq_tagged_entry>::operations};
  if (static_cast<size_t>(attributes.format) >= formats.size() || (attributes.flags & ~FI_AFFINITY) != 0) {
    throw Error(FI_EINVAL,
                "a completion queue has a format from FI_CQ_FORMAT_CONTEXT to _TAGGED, and no flag but FI_AFFINITY");
  }
  ops = formats[attributes.format];
  attributes.format = std::max(attributes.format, FI_CQ_FORMAT_CONTEXT);
  join_set();
}

}  // namespace weft::ofi
