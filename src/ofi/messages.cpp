// fi_msg(3) and fi_tagged(3). An untagged message is one of another kind with the tag 0.
#include "ofi/mpich_workaround.hpp"
#include "ofi/transfers.hpp"

namespace weft::ofi {
namespace {

using Kind = core::Request::Kind;
using Parts = std::span<const iovec>;

struct Outgoing {
  Kind kind;
  fi_addr_t destination;
  uint64_t tag;
  uint64_t data;
  void* context;
};

[[gnu::always_inline]] inline ssize_t send(Endpoint& endpoint, Parts parts, const Outgoing& message, uint64_t flags) {
  core::Request request{.kind = message.kind,
                        .flags = flags,
                        .destination = message.destination,
                        .completion = {.context = message.context},
                        .tag = message.tag,
                        .data = message.data,
                        .size = checked_size(parts),
                        .local = parts};
  return submit(endpoint, request);
}

[[gnu::always_inline]] inline ssize_t receive(Endpoint& endpoint, core::ReceiveRequest request) {
  if ((request.flags & (FI_PEEK | FI_DISCARD)) != 0) [[unlikely]] {
    if ((request.flags & (FI_PEEK | FI_CLAIM)) == 0) {
      throw Error(FI_EBADFLAGS, "FI_DISCARD goes with FI_PEEK or FI_CLAIM");
    }
    if (endpoint.domain->fabric->settings.mpich_workaround && holds_back_for_mpich(request)) {
      return -FI_ENOMSG;
    }
    request.buffers = {};
  }
  // Some callers post a null buffer with a size for messages that have none. Any other message is then truncated.
  if (request.buffers.size() == 1 && request.buffers.data() != nullptr && request.buffers[0].iov_base == nullptr)
      [[unlikely]] {
    request.buffers = {};
  }
  checked_size(request.buffers);
  request.completion.entry = endpoint.bindings().reports(false, request.flags);
  if ((request.flags & FI_TRIGGER) != 0) [[unlikely]] {
    return trigger(endpoint, request);
  }
  return endpoint.core->try_receive(request) ? 0 : endpoint.core->receive(request);
}

uint64_t default_send_flags(const Endpoint& endpoint) {
  return endpoint.transmit_flags & ~endpoint.domain->needless_send_flags;
}

// The tagged calls. Each untagged one is its twin without a tag.

template <Kind kind>
ssize_t send_list(fid_ep* fid, const iovec* parts, void** /*descriptors*/, size_t count, fi_addr_t destination,
                  uint64_t tag, void* context) {
  Endpoint& endpoint = Endpoint::of(fid);
  return send(endpoint, {parts, count}, {kind, destination, tag, 0, context}, default_send_flags(endpoint));
}

template <Kind kind, uint64_t flags>
ssize_t send_data(fid_ep* fid, const void* buffer, size_t size, void* /*descriptor*/, uint64_t data,
                  fi_addr_t destination, uint64_t tag, void* context) {
  Endpoint& endpoint = Endpoint::of(fid);
  const iovec part{const_cast<void*>(buffer), size};
  return send(endpoint, {&part, 1}, {kind, destination, tag, data, context}, default_send_flags(endpoint) | flags);
}

template <Kind kind, uint64_t flags>
ssize_t inject_any(fid_ep* fid, const void* buffer, size_t size, uint64_t data, fi_addr_t destination, uint64_t tag) {
  Endpoint& endpoint = Endpoint::of(fid);
  const iovec part{const_cast<void*>(buffer), size};
  return send(endpoint, {&part, 1}, {kind, destination, tag, data, nullptr}, inject_flags(endpoint) | flags);
}

// The fast paths throw nothing, and end in a jump to the general one.
template <auto function, typename... Arguments>
[[gnu::noinline]] ssize_t fall_back(Arguments... arguments) noexcept {
  return guarded<function>(arguments...);
}

template <Kind kind, uint64_t flags>
[[gnu::flatten]] ssize_t inject_data(fid_ep* fid, const void* buffer, size_t size, uint64_t data, fi_addr_t destination,
                                     uint64_t tag) {
  const Endpoint& endpoint = Endpoint::of(fid);
  const core::Inject inject{
      .destination = destination,
      .flags = (kind == Kind::tagged ? core::wire::tagged : 0) | (flags != 0 ? core::wire::has_data : 0),
      .tag = tag,
      .data = data,
      .payload = {static_cast<const std::byte*>(buffer), size}};
  const bool is_usual = (buffer != nullptr || size == 0) && (endpoint.transmit_flags & FI_FENCE) == 0;
  return is_usual && endpoint.core->try_inject(inject)
             ? 0
             : fall_back<inject_any<kind, flags>>(fid, buffer, size, data, destination, tag);
}

template <bool tagged>
[[gnu::noinline]] ssize_t receive_list(fid_ep* fid, const iovec* parts, void** /*descriptors*/, size_t count,
                                       fi_addr_t source, uint64_t tag, uint64_t ignore, void* context) {
  Endpoint& endpoint = Endpoint::of(fid);
  const uint64_t flags = endpoint.receive_flags & (FI_COMPLETION | FI_TRIGGER | (tagged ? 0 : FI_MULTI_RECV));
  return receive(endpoint, {tagged, flags, source, {.context = context}, tag, ignore, {parts, count}});
}

template <bool tagged>
ssize_t receive_any(fid_ep* fid, void* buffer, size_t size, void* /*descriptor*/, fi_addr_t source, uint64_t tag,
                    uint64_t ignore, void* context) {
  const iovec part{buffer, size};
  return receive_list<tagged>(fid, &part, nullptr, 1, source, tag, ignore, context);
}

template <bool tagged>
[[gnu::always_inline]] inline bool try_receive(const Endpoint& endpoint, iovec part, fi_addr_t source, uint64_t tag,
                                               uint64_t ignore, void* context) {
  const uint64_t flags = endpoint.receive_flags;
  if (part.iov_base == nullptr) [[unlikely]] {
    return false;
  }
  return part.iov_len <= message_bytes_max && (flags & (FI_TRIGGER | FI_MULTI_RECV)) == 0 &&
         endpoint.bindings().reports(false, flags) &&
         endpoint.core->try_receive({tagged, 0, source, {.context = context, .entry = true}, tag, ignore, {&part, 1}});
}

template <bool tagged>
[[gnu::flatten]] ssize_t receive_buffer(fid_ep* fid, void* buffer, size_t size, void* descriptor, fi_addr_t source,
                                        uint64_t tag, uint64_t ignore, void* context) {
  return try_receive<tagged>(Endpoint::of(fid), {buffer, size}, source, tag, ignore, context)
             ? 0
             : fall_back<receive_any<tagged>>(fid, buffer, size, descriptor, source, tag, ignore, context);
}

ssize_t tagged_send(fid_ep* fid, const void* buffer, size_t size, void* descriptor, fi_addr_t destination, uint64_t tag,
                    void* context) {
  return send_data<Kind::tagged, 0>(fid, buffer, size, descriptor, 0, destination, tag, context);
}

[[gnu::flatten]] ssize_t tagged_inject(fid_ep* fid, const void* buffer, size_t size, fi_addr_t destination,
                                       uint64_t tag) {
  return inject_data<Kind::tagged, 0>(fid, buffer, size, 0, destination, tag);
}

ssize_t tagged_send_message(fid_ep* fid, const fi_msg_tagged* given, uint64_t flags) {
  const fi_msg_tagged& message = required(given, "msg");
  return send(Endpoint::of(fid), {message.msg_iov, message.iov_count},
              {Kind::tagged, message.addr, message.tag, message.data, message.context}, checked_flags(flags));
}

ssize_t tagged_receive_message(fid_ep* fid, const fi_msg_tagged* given, uint64_t flags) {
  const fi_msg_tagged& message = required(given, "msg");
  return receive(Endpoint::of(fid), {true,
                                     checked_flags(flags),
                                     message.addr,
                                     {.context = message.context},
                                     message.tag,
                                     message.ignore,
                                     {message.msg_iov, message.iov_count}});
}

ssize_t plain_send(fid_ep* fid, const void* buffer, size_t size, void* descriptor, fi_addr_t destination,
                   void* context) {
  return send_data<Kind::message, 0>(fid, buffer, size, descriptor, 0, destination, 0, context);
}

ssize_t plain_send_data(fid_ep* fid, const void* buffer, size_t size, void* descriptor, uint64_t data,
                        fi_addr_t destination, void* context) {
  return send_data<Kind::message, FI_REMOTE_CQ_DATA>(fid, buffer, size, descriptor, data, destination, 0, context);
}

ssize_t plain_send_list(fid_ep* fid, const iovec* parts, void** descriptors, size_t count, fi_addr_t destination,
                        void* context) {
  return send_list<Kind::message>(fid, parts, descriptors, count, destination, 0, context);
}

ssize_t plain_send_message(fid_ep* fid, const fi_msg* given, uint64_t flags) {
  const fi_msg& message = required(given, "msg");
  return send(Endpoint::of(fid), {message.msg_iov, message.iov_count},
              {Kind::message, message.addr, 0, message.data, message.context}, checked_flags(flags));
}

ssize_t plain_inject(fid_ep* fid, const void* buffer, size_t size, fi_addr_t destination) {
  return inject_data<Kind::message, 0>(fid, buffer, size, 0, destination, 0);
}

ssize_t plain_inject_data(fid_ep* fid, const void* buffer, size_t size, uint64_t data, fi_addr_t destination) {
  return inject_data<Kind::message, FI_REMOTE_CQ_DATA>(fid, buffer, size, data, destination, 0);
}

ssize_t plain_receive(fid_ep* fid, void* buffer, size_t size, void* descriptor, fi_addr_t source, void* context) {
  return receive_buffer<false>(fid, buffer, size, descriptor, source, 0, 0, context);
}

ssize_t plain_receive_list(fid_ep* fid, const iovec* parts, void** descriptors, size_t count, fi_addr_t source,
                           void* context) {
  return receive_list<false>(fid, parts, descriptors, count, source, 0, 0, context);
}

ssize_t plain_receive_message(fid_ep* fid, const fi_msg* given, uint64_t flags) {
  const fi_msg& message = required(given, "msg");
  return receive(Endpoint::of(fid), {false,
                                     checked_flags(flags),
                                     message.addr,
                                     {.context = message.context},
                                     0,
                                     0,
                                     {message.msg_iov, message.iov_count}});
}

}  // namespace

fi_ops_tagged tagged_operations{.size = sizeof(fi_ops_tagged),
                                .recv = receive_buffer<true>,
                                .recvv = guarded<receive_list<true>>,
                                .recvmsg = guarded<tagged_receive_message>,
                                .send = guarded<tagged_send>,
                                .sendv = guarded<send_list<Kind::tagged>>,
                                .sendmsg = guarded<tagged_send_message>,
                                .inject = tagged_inject,
                                .senddata = guarded<send_data<Kind::tagged, FI_REMOTE_CQ_DATA>>,
                                .injectdata = inject_data<Kind::tagged, FI_REMOTE_CQ_DATA>};

fi_ops_msg message_operations{.size = sizeof(fi_ops_msg),
                              .recv = plain_receive,
                              .recvv = guarded<plain_receive_list>,
                              .recvmsg = guarded<plain_receive_message>,
                              .send = guarded<plain_send>,
                              .sendv = guarded<plain_send_list>,
                              .sendmsg = guarded<plain_send_message>,
                              .inject = plain_inject,
                              .senddata = guarded<plain_send_data>,
                              .injectdata = plain_inject_data};

}  // namespace weft::ofi
