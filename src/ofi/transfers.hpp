#pragma once

#include <span>

#include "core/protocol/request.hpp"
#include "ofi/endpoint/endpoint.hpp"

/// The calls that move data. Each checks its arguments, puts them into a core::Request or core::ReceiveRequest, and
/// hands that to the endpoint's core::Context.
namespace weft::ofi {

extern fi_ops_msg message_operations;
extern fi_ops_tagged tagged_operations;
extern fi_ops_rma rma_operations;
extern fi_ops_atomic atomic_operations;
extern fi_ops_collective collective_operations;

/// Not one of libfabric's: the call is an inject, which never gets an entry for its success.
inline constexpr uint64_t quiet = uint64_t{1} << 62;
/// Not one of libfabric's: the context is an fi_deferred_work.
inline constexpr uint64_t deferred = uint64_t{1} << 61;

[[noreturn]] void throw_bad_list(std::span<const iovec> parts);
[[noreturn]] void throw_bad_flags(uint64_t flags);
[[noreturn]] void throw_large_inject(size_t size);

/// The total size of a list of buffers. Throws if the list is invalid.
[[gnu::always_inline]] inline size_t checked_size(std::span<const iovec> parts) {
  if (parts.size() > link::Buffers::parts_max || (parts.data() == nullptr && !parts.empty())) [[unlikely]] {
    throw_bad_list(parts);
  }
  size_t size = 0;
  for (const iovec& part : parts) {
    if ((part.iov_base == nullptr && part.iov_len != 0) || part.iov_len > message_bytes_max - size) [[unlikely]] {
      throw_bad_list(parts);
    }
    size += part.iov_len;
  }
  return size;
}

/// The flags that a call's own argument may have; any other is an error.
inline uint64_t checked_flags(uint64_t flags) {
  // Callers often pass what they would read in a completion, and the other direction's defaults.
  constexpr uint64_t harmless = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND | FI_RECV | FI_READ | FI_WRITE;
  constexpr uint64_t known = harmless | transmit_defaults | receive_defaults | FI_REMOTE_CQ_DATA | FI_MORE |
                             FI_TRIGGER | FI_PEEK | FI_CLAIM | FI_DISCARD | deferred;
  if ((flags & ~known) != 0) [[unlikely]] {
    throw_bad_flags(flags & ~known);
  }
  return flags;
}

/// The remote ranges of a transfer, cut to its size.
class Segments {
 public:
  explicit Segments(size_t size) : left_(size) {}

  template <typename Range>
  std::span<const Range> checked(const Range* ranges, size_t count) const {
    if (count > segments_.size() || (ranges == nullptr && count != 0)) [[unlikely]] {
      throw Error(FI_EINVAL, "a transfer has up to ", segments_.size(), " remote ranges (rma_iov_limit), not ", count);
    }
    return {ranges, count};
  }
  void add(uint64_t address, size_t size, uint64_t key) {
    segments_[count_++] = {address, std::min(size, left_), key};
    left_ -= std::min(size, left_);
  }
  std::span<const core::wire::Segment> finish() const {
    if (left_ != 0) [[unlikely]] {
      throw Error(FI_EINVAL, "the remote ranges are ", left_, " bytes shorter than the local buffers");
    }
    return {segments_.data(), count_};
  }

 private:
  std::array<core::wire::Segment, core::wire::segments_max> segments_;
  size_t count_ = 0;
  size_t left_;
};

/// The flags of the inject calls. With no entry to wait for, a completion level matters only to a counter.
inline uint64_t inject_flags(const Endpoint& endpoint) {
  return (endpoint.transmit_flags & (endpoint.bindings().counts_sends() ? completion_levels | FI_FENCE : FI_FENCE)) |
         FI_INJECT | quiet;
}

/// Holds back a request with FI_TRIGGER until its counter is there.
ssize_t trigger(Endpoint& endpoint, const core::Request& request);
ssize_t trigger(Endpoint& endpoint, const core::ReceiveRequest& request);

/// The last step of every transmit call.
[[gnu::always_inline]] inline ssize_t submit(Endpoint& endpoint, core::Request& request) {
  if ((request.flags & FI_INJECT) != 0 && request.size > core::wire::inject_bytes_max &&
      request.kind != core::Request::Kind::read) [[unlikely]] {
    throw_large_inject(request.size);
  }
  request.completion.entry = (request.flags & quiet) == 0 && endpoint.bindings().reports(true, request.flags);
  return (request.flags & FI_TRIGGER) == 0 ? endpoint.core->transmit(request) : trigger(endpoint, request);
}

/// The fi_*atomicmsg calls, with any operation of core::atomics.
struct AtomicLists {
  std::span<const fi_ioc> compare;
  std::span<const fi_ioc> result;
  bool fetches = false;
};
ssize_t submit_atomic(Endpoint& endpoint, const fi_msg_atomic& message, unsigned operation, const AtomicLists& lists,
                      uint64_t flags);
int query_atomic(fid_domain* domain, fi_datatype datatype, fi_op operation, fi_atomic_attr* attributes, uint64_t flags);

/// FI_QUEUE_WORK, FI_CANCEL_WORK and FI_FLUSH_WORK.
int control_deferred_work(Domain& domain, int command, void* argument);

}  // namespace weft::ofi
