// fi_cm(3) for active endpoints.
#include "ofi/endpoint.hpp"
#include "ofi/passive_endpoint.hpp"

namespace weft::ofi {
namespace {

int set_name(fid* object, void* address, size_t size) {
  Endpoint& endpoint = Endpoint::live(object).base();
  endpoint.listen_at(endpoint.domain->format.decode(&required(static_cast<std::byte*>(address), "addr"), size));
  return 0;
}

int get_name(fid* object, void* address, size_t* size) {
  const Endpoint& endpoint = Endpoint::of(object);
  const link::Address& own = required(endpoint.site().port.get(), "a shared context's address").credentials().address;
  return endpoint.domain->format.write(own, address, required(size, "addrlen"));
}

int get_peer(fid_ep* object, void* address, size_t* size) {
  const Endpoint& endpoint = Endpoint::of(object).base();
  return endpoint.connection.peer
             ? endpoint.domain->format.write(*endpoint.connection.peer, address, required(size, "addrlen"))
             : -FI_ENOTCONN;
}

Endpoint& begin_connection(fid_ep* object, bool accepting) {
  Endpoint& endpoint = Endpoint::live(object).base();
  if (!endpoint.worker->config().connected) {
    throw Error(FI_ENOSYS, "only an FI_EP_MSG endpoint connects");
  }
  if (endpoint.connection.requester.has_value() != accepting) {
    throw Error(FI_EINVAL, "an endpoint opened from an FI_CONNREQ's info accepts, and any other connects");
  }
  endpoint.enable();
  if (endpoint.connection.begun.exchange(true)) {
    throw Error(FI_EISCONN, "an endpoint has one connection in its life");
  }
  return endpoint;
}

int connect(fid_ep* object, const void* address, const void* data, size_t size) {
  const AddressFormat& format = Endpoint::of(object).domain->format;
  required(static_cast<const std::byte*>(address), "addr");
  const link::Address peer = as_destination(format.decode(address, format.size_of(address)));
  Endpoint& endpoint = begin_connection(object, false);
  endpoint.connection.peer = peer;
  endpoint.worker->connect(peer, connection_data(data, size));
  return 0;
}

int accept(fid_ep* object, const void* data, size_t size) {
  Endpoint& endpoint = begin_connection(object, true);
  PassiveEndpoint::forget_request(*endpoint.connection.requester, *endpoint.site().port);
  if (!endpoint.worker->accept(*endpoint.connection.requester, connection_data(data, size))) {
    throw Error(FI_ECONNABORTED, "the peer that asked for this connection has gone, or it was rejected");
  }
  return 0;
}

int shut_down(fid_ep* object, uint64_t /*flags*/) {
  Endpoint& endpoint = Endpoint::live(object).base();
  if (!endpoint.connection.begun) {
    return -FI_ENOTCONN;
  }
  endpoint.connection.shut_down = true;
  return -endpoint.site().shut_down().code;
}

}  // namespace

void report_changes(Endpoint& endpoint) {
  Endpoint::Connection& connection = endpoint.connection;
  if (!connection.events && !endpoint.domain->events) {
    throw Error(FI_ENOEQ, "cannot enable an FI_EP_MSG endpoint without an event queue");
  }
  if (!connection.events) {
    connection.events = Use(*endpoint.domain->events);
  }
  endpoint.worker->on_change([&endpoint, &connection](const core::Worker::Change& change) {
    try {
      if (change.up) {
        connection.events->add_connection_event(FI_CONNECTED, &endpoint.fid, nullptr,
                                                connection.requester ? link::Bytes() : change.data);
      } else if (change.was_up) {
        connection.events->add_connection_event(FI_SHUTDOWN, &endpoint.fid, nullptr, {});
      } else if (!connection.shut_down) {
        connection.events->add_error({.fid = &endpoint.fid, .context = endpoint.fid.context}, change.failure,
                                     change.data);
      }
    } catch (const std::exception& error) {
      report(error);
    }
  });
}

fi_ops_cm connection_operations{.size = sizeof(fi_ops_cm),
                                .setname = guarded<set_name>,
                                .getname = guarded<get_name>,
                                .getpeer = guarded<get_peer>,
                                .connect = guarded<connect>,
                                .listen = not_offered,
                                .accept = guarded<accept>,
                                .reject = not_offered,
                                .shutdown = guarded<shut_down>,
                                .join = not_offered};

}  // namespace weft::ofi
