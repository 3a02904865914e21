#include "ofi/endpoint/connected_endpoint.hpp"

#include "link/kernel/kernel_network.hpp"
#include "ofi/endpoint/passive_endpoint.hpp"

namespace weft::ofi {
namespace {

ConnectedEndpoint& connected(fid_ep* object) { return static_cast<ConnectedEndpoint&>(Endpoint::live(object).base()); }

int get_peer(fid_ep* object, void* address, size_t* size) {
  const auto& endpoint = static_cast<ConnectedEndpoint&>(Endpoint::of(object).base());
  return endpoint.peer() ? endpoint.domain->format.write(*endpoint.peer(), address, required(size, "addrlen"))
                         : -FI_ENOTCONN;
}

int connect(fid_ep* object, const void* address, const void* data, size_t size) {
  const AddressFormat& format = Endpoint::of(object).domain->format;
  required(static_cast<const std::byte*>(address), "addr");
  connected(object).connect(as_destination(format.decode(address, format.size_of(address))),
                            connection_data(data, size));
  return 0;
}

int accept(fid_ep* object, const void* data, size_t size) {
  connected(object).accept(connection_data(data, size));
  return 0;
}

int shut_down(fid_ep* object, uint64_t /*flags*/) { return connected(object).shut_down(); }

fi_ops_cm connection_operations{.size = sizeof(fi_ops_cm),
                                .setname = guarded<set_endpoint_name>,
                                .getname = guarded<get_endpoint_name>,
                                .getpeer = guarded<get_peer>,
                                .connect = guarded<connect>,
                                .listen = not_offered,
                                .accept = guarded<accept>,
                                .reject = not_offered,
                                .shutdown = guarded<shut_down>,
                                .join = not_offered};

}  // namespace

ConnectedEndpoint::ConnectedEndpoint(Domain& domain, const fi_info& info, void* context)
    : PlainEndpoint(domain, info, context) {
  cm = &connection_operations;
  const auto request = PassiveEndpoint::claim_request(info.handle);
  if (!request) {
    open_port(info, link::Port::Role::active, PassiveEndpoint::yield_address(info.handle));
    return;
  }
  // The peer has proved only the passive endpoint's key, and must not reach regions that have another.
  if (core->config().auth != request->port->credentials().auth) {
    PassiveEndpoint::abandon_request(request->peer, *request->port);
    throw Error(FI_EACCES, "an accepting endpoint needs the authorization key of its passive endpoint");
  }
  group_->port = request->port;
  requester_ = request->peer;
  peer_ = request->name;
}

void ConnectedEndpoint::set_name(const link::Address& wish) {
  if (requester_ && !group_->is_started()) {
    throw Error(FI_EINVAL, "an accepting endpoint has the name of its passive endpoint");
  }
  PlainEndpoint::set_name(wish);
}

void ConnectedEndpoint::prepare() {
  if (!events_ && !domain->events) {
    throw Error(FI_ENOEQ, "cannot enable an FI_EP_MSG endpoint without an event queue");
  }
  if (!events_) {
    events_ = Use(*domain->events);
  }
  connection().on_change([this](const core::ConnectedContext::Change& change) { report(change); });
}

std::shared_ptr<core::Worker> ConnectedEndpoint::choose_worker() {
  return domain->core.connected_worker(link::kernel::service(), core->config(), bindings().affinity(),
                                       shared_receive_ ? core->lock() : nullptr);
}

void ConnectedEndpoint::report(const core::ConnectedContext::Change& change) try {
  if (change.up) {
    events_->add_connection_event(FI_CONNECTED, &fid, nullptr, requester_ ? link::Bytes() : change.data);
  } else if (change.was_up) {
    events_->add_connection_event(FI_SHUTDOWN, &fid, nullptr, {});
  } else if (!is_shut_down_) {
    events_->add_error({.fid = &fid, .context = fid.context}, change.failure, change.data);
  }
} catch (const std::exception& error) {
  ofi::report(error);
}

void ConnectedEndpoint::begin(bool accepting) {
  if (requester_.has_value() != accepting) {
    throw Error(FI_EINVAL, "an endpoint opened from an FI_CONNREQ's info accepts, and any other connects");
  }
  enable();
  if (has_begun_.exchange(true)) {
    throw Error(FI_EISCONN, "an endpoint has one connection in its life");
  }
}

void ConnectedEndpoint::connect(const link::Address& peer, link::Bytes data) {
  begin(false);
  peer_ = peer;
  connection().connect(peer, data);
}

void ConnectedEndpoint::accept(link::Bytes data) {
  begin(true);
  PassiveEndpoint::forget_request(*requester_, *group_->port);
  if (!connection().accept(*requester_, data)) {
    throw Error(FI_ECONNABORTED, "the peer that asked for this connection has gone, or it was rejected");
  }
}

int ConnectedEndpoint::shut_down() {
  if (!has_begun_) {
    return -FI_ENOTCONN;
  }
  is_shut_down_ = true;
  connection().begin_shutdown();
  group_->await_peers();
  return -core->conclude().code;
}

link::Failure ConnectedEndpoint::finish() {
  if (requester_ && !has_begun_) {
    PassiveEndpoint::abandon_request(*requester_, *group_->port);
  }
  return PlainEndpoint::finish();
}

}  // namespace weft::ofi
