// fi_rma(3).
#include "ofi/transfers.hpp"

namespace weft::ofi {
namespace {

using Kind = core::Request::Kind;

template <Kind kind>
ssize_t access(Endpoint& endpoint, const fi_msg_rma& message, uint64_t flags) {
  const std::span local(message.msg_iov, message.iov_count);
  core::Request request{.kind = kind,
                        .flags = kind == Kind::read ? flags & ~FI_REMOTE_CQ_DATA : flags,
                        .destination = message.addr,
                        .completion = {.context = message.context},
                        .data = message.data,
                        .size = checked_size(local),
                        .local = local};
  Segments segments(request.size);
  for (const fi_rma_iov& range : segments.checked(message.rma_iov, message.rma_iov_count)) {
    segments.add(range.addr, range.len, range.key);
  }
  request.remote = segments.finish();
  return submit(endpoint, request);
}

template <Kind kind>
ssize_t access_message(fid_ep* endpoint, const fi_msg_rma* message, uint64_t flags) {
  return access<kind>(Endpoint::of(endpoint), required(message, "msg"), checked_flags(flags));
}

struct Place {
  fi_addr_t peer;
  uint64_t address;
  uint64_t key;
};

template <Kind kind>
ssize_t access_range(fid_ep* endpoint, std::span<const iovec> parts, const Place& place, uint64_t data, void* context,
                     uint64_t flags) {
  const fi_rma_iov range{place.address, SIZE_MAX, place.key};
  return access<kind>(Endpoint::of(endpoint),
                      {parts.data(), nullptr, parts.size(), place.peer, &range, 1, context, data}, flags);
}

template <Kind kind>
ssize_t access_list(fid_ep* endpoint, const iovec* parts, void** /*descriptors*/, size_t count, fi_addr_t peer,
                    uint64_t address, uint64_t key, void* context) {
  return access_range<kind>(endpoint, {parts, count}, {peer, address, key}, 0, context,
                            Endpoint::of(endpoint).transmit_flags);
}

template <Kind kind, typename Buffer>
ssize_t access_buffer(fid_ep* endpoint, Buffer buffer, size_t size, void* /*descriptor*/, fi_addr_t peer,
                      uint64_t address, uint64_t key, void* context) {
  const iovec part{const_cast<void*>(buffer), size};
  return access_list<kind>(endpoint, &part, nullptr, 1, peer, address, key, context);
}

ssize_t write_data(fid_ep* endpoint, const void* buffer, size_t size, void* /*descriptor*/, uint64_t data,
                   fi_addr_t peer, uint64_t address, uint64_t key, void* context) {
  const iovec part{const_cast<void*>(buffer), size};
  return access_range<Kind::write>(endpoint, {&part, 1}, {peer, address, key}, data, context,
                                   Endpoint::of(endpoint).transmit_flags | FI_REMOTE_CQ_DATA);
}

template <uint64_t flags>
ssize_t inject_data(fid_ep* endpoint, const void* buffer, size_t size, uint64_t data, fi_addr_t peer, uint64_t address,
                    uint64_t key) {
  const iovec part{const_cast<void*>(buffer), size};
  return access_range<Kind::write>(endpoint, {&part, 1}, {peer, address, key}, data, nullptr,
                                   inject_flags(Endpoint::of(endpoint)) | flags);
}

ssize_t inject(fid_ep* endpoint, const void* buffer, size_t size, fi_addr_t peer, uint64_t address, uint64_t key) {
  return inject_data<0>(endpoint, buffer, size, 0, peer, address, key);
}

}  // namespace

fi_ops_rma rma_operations{.size = sizeof(fi_ops_rma),
                          .read = flat_guarded<access_buffer<Kind::read, void*>>,
                          .readv = guarded<access_list<Kind::read>>,
                          .readmsg = guarded<access_message<Kind::read>>,
                          .write = flat_guarded<access_buffer<Kind::write, const void*>>,
                          .writev = guarded<access_list<Kind::write>>,
                          .writemsg = guarded<access_message<Kind::write>>,
                          .inject = flat_guarded<inject>,
                          .writedata = guarded<write_data>,
                          .injectdata = guarded<inject_data<FI_REMOTE_CQ_DATA>>};

}  // namespace weft::ofi
