// fi_atomic(3).
#include "core/rma/atomics.hpp"
#include "ofi/transfers.hpp"

namespace weft::ofi {
namespace {

namespace atomics = core::atomics;
using Kind = core::Request::Kind;

enum class Form { base, fetching, comparing };

/// 0, or why there is no such operation. The enumerations may hold values of any version of libfabric.
int check(const Domain& domain, unsigned datatype, unsigned operation, Form form) {
  const unsigned last = domain.fabric->version >= FI_VERSION(2, 0) ? atomics::difference : unsigned{FI_MSWAP};
  const bool fits_form = atomics::has_compare(operation) == (form == Form::comparing) &&
                         (atomics::has_operand(operation) || form == Form::fetching);
  return operation <= last && fits_form && atomics::find(datatype, operation) != nullptr ? 0 : -FI_EOPNOTSUPP;
}

/// A list of elements, as a list of bytes.
class Operands {
 public:
  Operands(std::span<const fi_ioc> list, size_t element_bytes, bool is_used) {
    if (list.size() > parts_.size() || (list.data() == nullptr && !list.empty())) {
      throw Error(FI_EINVAL, "an atomic operation has up to ", parts_.size(), " buffers in each list (iov_limit)");
    }
    for (const fi_ioc& part : list) {
      if (part.count > core::wire::atomic_bytes_max ||
          (size_ += part.count * element_bytes) > core::wire::atomic_bytes_max) {
        throw Error(FI_EMSGSIZE, "an atomic operation has up to ", core::wire::atomic_bytes_max / element_bytes,
                    " elements of this type");
      }
      parts_[count_] = {part.addr, part.count * element_bytes};
      count_ += is_used ? 1 : 0;
    }
    checked_size(parts());
  }

  std::span<const iovec> parts() const { return {parts_.data(), count_}; }
  size_t size() const { return size_; }

 private:
  std::array<iovec, link::Buffers::parts_max> parts_;
  size_t count_ = 0;
  size_t size_ = 0;
};

template <Form form>
ssize_t submit_checked(fid_ep* fid, const fi_msg_atomic& message, std::span<const fi_ioc> compare,
                       std::span<const fi_ioc> result, uint64_t flags) {
  Endpoint& endpoint = Endpoint::of(fid);
  if (check(*endpoint.domain, message.datatype, message.op, form) != 0) [[unlikely]] {
    throw Error(FI_EOPNOTSUPP, "this call has no atomic operation ", unsigned{message.op}, " for the type ",
                unsigned{message.datatype});
  }
  return submit_atomic(endpoint, message, message.op, {compare, result, form != Form::base}, flags);
}

struct Call {
  fi_addr_t peer;
  uint64_t address;
  uint64_t key;
  fi_datatype datatype;
  fi_op operation;
  void* context;
};

template <Form form>
ssize_t submit_lists(fid_ep* fid, std::span<const fi_ioc> operands, std::span<const fi_ioc> compare,
                     std::span<const fi_ioc> result, const Call& call, uint64_t flags) {
  const fi_rma_ioc range{call.address, core::wire::atomic_bytes_max, call.key};
  return submit_checked<form>(
      fid,
      {operands.data(), nullptr, operands.size(), call.peer, &range, 1, call.datatype, call.operation, call.context, 0},
      compare, result, flags);
}

ssize_t base_list(fid_ep* fid, const fi_ioc* operands, void** /*descriptors*/, size_t count, fi_addr_t peer,
                  uint64_t address, uint64_t key, fi_datatype datatype, fi_op operation, void* context) {
  return submit_lists<Form::base>(fid, {operands, count}, {}, {}, {peer, address, key, datatype, operation, context},
                                  Endpoint::of(fid).transmit_flags);
}

[[gnu::flatten]] ssize_t base_buffer(fid_ep* fid, const void* buffer, size_t count, void* /*descriptor*/,
                                     fi_addr_t peer, uint64_t address, uint64_t key, fi_datatype datatype,
                                     fi_op operation, void* context) {
  const fi_ioc operands{const_cast<void*>(buffer), count};
  return base_list(fid, &operands, nullptr, 1, peer, address, key, datatype, operation, context);
}

[[gnu::flatten]] ssize_t base_inject(fid_ep* fid, const void* buffer, size_t count, fi_addr_t peer, uint64_t address,
                                     uint64_t key, fi_datatype datatype, fi_op operation) {
  const fi_ioc operands{const_cast<void*>(buffer), count};
  return submit_lists<Form::base>(fid, {&operands, 1}, {}, {}, {peer, address, key, datatype, operation, nullptr},
                                  inject_flags(Endpoint::of(fid)));
}

ssize_t base_message(fid_ep* fid, const fi_msg_atomic* message, uint64_t flags) {
  return submit_checked<Form::base>(fid, required(message, "msg"), {}, {}, checked_flags(flags));
}

ssize_t fetch_list(fid_ep* fid, const fi_ioc* operands, void** /*descriptors*/, size_t count, fi_ioc* result,
                   void** /*result_descriptors*/, size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
                   fi_datatype datatype, fi_op operation, void* context) {
  return submit_lists<Form::fetching>(fid, {operands, count}, {}, {result, result_count},
                                      {peer, address, key, datatype, operation, context},
                                      Endpoint::of(fid).transmit_flags);
}

[[gnu::flatten]] ssize_t fetch_buffer(fid_ep* fid, const void* buffer, size_t count, void* /*descriptor*/, void* result,
                                      void* /*result_descriptor*/, fi_addr_t peer, uint64_t address, uint64_t key,
                                      fi_datatype datatype, fi_op operation, void* context) {
  const fi_ioc operands{const_cast<void*>(buffer), count};
  fi_ioc results{result, count};
  return fetch_list(fid, &operands, nullptr, 1, &results, nullptr, 1, peer, address, key, datatype, operation, context);
}

ssize_t fetch_message(fid_ep* fid, const fi_msg_atomic* message, fi_ioc* result, void** /*result_descriptors*/,
                      size_t result_count, uint64_t flags) {
  return submit_checked<Form::fetching>(fid, required(message, "msg"), {}, {result, result_count},
                                        checked_flags(flags));
}

ssize_t compare_list(fid_ep* fid, const fi_ioc* operands, void** /*descriptors*/, size_t count, const fi_ioc* compare,
                     void** /*compare_descriptors*/, size_t compare_count, fi_ioc* result,
                     void** /*result_descriptors*/, size_t result_count, fi_addr_t peer, uint64_t address, uint64_t key,
                     fi_datatype datatype, fi_op operation, void* context) {
  return submit_lists<Form::comparing>(fid, {operands, count}, {compare, compare_count}, {result, result_count},
                                       {peer, address, key, datatype, operation, context},
                                       Endpoint::of(fid).transmit_flags);
}

[[gnu::flatten]] ssize_t compare_buffer(fid_ep* fid, const void* buffer, size_t count, void* /*descriptor*/,
                                        const void* compare, void* /*compare_descriptor*/, void* result,
                                        void* /*result_descriptor*/, fi_addr_t peer, uint64_t address, uint64_t key,
                                        fi_datatype datatype, fi_op operation, void* context) {
  const fi_ioc operands{const_cast<void*>(buffer), count};
  const fi_ioc compared{const_cast<void*>(compare), count};
  fi_ioc results{result, count};
  return compare_list(fid, &operands, nullptr, 1, &compared, nullptr, 1, &results, nullptr, 1, peer, address, key,
                      datatype, operation, context);
}

ssize_t compare_message(fid_ep* fid, const fi_msg_atomic* message, const fi_ioc* compare,
                        void** /*compare_descriptors*/, size_t compare_count, fi_ioc* result,
                        void** /*result_descriptors*/, size_t result_count, uint64_t flags) {
  return submit_checked<Form::comparing>(fid, required(message, "msg"), {compare, compare_count},
                                         {result, result_count}, checked_flags(flags));
}

template <Form form>
int is_valid(fid_ep* fid, fi_datatype datatype, fi_op operation, size_t* count) {
  const int error = check(*Endpoint::of(fid).domain, datatype, operation, form);
  if (error == 0 && count != nullptr) {
    *count = core::wire::atomic_bytes_max / atomics::size_of(datatype);
  }
  return error;
}

}  // namespace

ssize_t submit_atomic(Endpoint& endpoint, const fi_msg_atomic& message, unsigned operation, const AtomicLists& lists,
                      uint64_t flags) {
  const size_t element_bytes = atomics::size_of(message.datatype);
  const bool has_operands = atomics::has_operand(operation);
  const Operands operands({message.msg_iov, message.msg_iov != nullptr || has_operands ? message.iov_count : 0},
                          element_bytes, has_operands);
  const Operands compare(lists.compare, element_bytes, true);
  const Operands result(lists.result, element_bytes, true);
  const size_t size = has_operands || operands.size() != 0 ? operands.size() : result.size();
  if ((atomics::has_compare(operation) && compare.size() != size) || (lists.fetches && result.size() < size)) {
    throw Error(FI_EINVAL, "the lists of an atomic operation differ in their number of elements");
  }
  Segments segments(size);
  for (const fi_rma_ioc& range : segments.checked(message.rma_iov, message.rma_iov_count)) {
    segments.add(range.addr, std::min(range.count, size) * element_bytes, range.key);
  }
  core::Request request{.kind = lists.fetches ? Kind::fetching_atomic : Kind::atomic,
                        .datatype = static_cast<uint8_t>(message.datatype),
                        .operation = static_cast<uint8_t>(operation),
                        .flags = flags,
                        .destination = message.addr,
                        .completion = {.context = message.context},
                        .data = message.data,
                        .size = size,
                        .local = operands.parts(),
                        .remote = segments.finish(),
                        .compare = compare.parts(),
                        .result = result.parts()};
  return submit(endpoint, request);
}

int query_atomic(fid_domain* domain, fi_datatype datatype, fi_op operation, fi_atomic_attr* attributes,
                 uint64_t flags) {
  if ((flags & ~(FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC)) != 0 || flags == (FI_FETCH_ATOMIC | FI_COMPARE_ATOMIC)) {
    return (flags & FI_TAGGED) != 0 ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
  }
  const int error = check(Domain::of(domain), datatype, operation,
                          flags == 0                 ? Form::base
                          : flags == FI_FETCH_ATOMIC ? Form::fetching
                                                     : Form::comparing);
  if (error == 0 && attributes != nullptr) {
    *attributes = {.count = core::wire::atomic_bytes_max / atomics::size_of(datatype),
                   .size = atomics::size_of(datatype)};
  }
  return error;
}

fi_ops_atomic atomic_operations{.size = sizeof(fi_ops_atomic),
                                .write = guarded<base_buffer>,
                                .writev = guarded<base_list>,
                                .writemsg = guarded<base_message>,
                                .inject = guarded<base_inject>,
                                .readwrite = guarded<fetch_buffer>,
                                .readwritev = guarded<fetch_list>,
                                .readwritemsg = guarded<fetch_message>,
                                .compwrite = guarded<compare_buffer>,
                                .compwritev = guarded<compare_list>,
                                .compwritemsg = guarded<compare_message>,
                                .writevalid = is_valid<Form::base>,
                                .readwritevalid = is_valid<Form::fetching>,
                                .compwritevalid = is_valid<Form::comparing>};

}  // namespace weft::ofi
