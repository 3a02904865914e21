#include "ofi/endpoint/passive_endpoint.hpp"

#include <map>
#include <mutex>
#include <set>

#include "ofi/endpoint/endpoint.hpp"

namespace weft::ofi {
namespace {

/// The handle of an FI_CONNREQ. It lasts until it is accepted or rejected, or its passive endpoint is closed.
struct Handle {
  struct fid fid;
  PassiveEndpoint* owner;
  PassiveEndpoint::ConnectionRequest request;
  bool claimed = false;
};

// Belongs to os::process_mutex(), which comes after the service's.
struct Handles {
  std::map<const fid*, std::unique_ptr<Handle>> requests;
  std::set<const fid*> endpoints;
};
Handles& handles = *new Handles;

int close_handle(fid* handle) {
  if (PassiveEndpoint& owner = *reinterpret_cast<Handle*>(handle)->owner; !owner.is_inherited()) {
    owner.reject(handle, {});
  }
  return 0;
}

int set_passive_name(fid* endpoint, void* address, size_t size) {
  PassiveEndpoint::live(endpoint).set_name(&required(static_cast<std::byte*>(address), "addr"), size);
  return 0;
}

int get_passive_name(fid* endpoint, void* address, size_t* size) {
  return PassiveEndpoint::of(endpoint).get_name(address, required(size, "addrlen"));
}

int listen(fid_pep* endpoint) {
  PassiveEndpoint::live(endpoint).listen();
  return 0;
}

int reject(fid_pep* endpoint, fid* handle, const void* data, size_t size) {
  PassiveEndpoint::live(endpoint).reject(handle, connection_data(data, size));
  return 0;
}

int get_passive_option(fid* /*endpoint*/, int level, int name, void* value, size_t* size) {
  return level == FI_OPT_ENDPOINT && name == FI_OPT_CM_DATA_SIZE
             ? write_option(link::Statement::data_bytes_max, value, size)
             : -FI_ENOPROTOOPT;
}

int set_passive_option(fid* /*endpoint*/, int /*level*/, int /*name*/, const void* /*value*/, size_t /*size*/) {
  return -FI_ENOPROTOOPT;
}

fi_ops handle_operations{sizeof(fi_ops), guarded<close_handle>, not_offered, not_offered, not_offered};
fi_ops_ep option_operations{sizeof(fi_ops_ep),  not_offered, guarded<get_passive_option>,
                            set_passive_option, not_offered, not_offered,
                            not_offered,        not_offered};
fi_ops_cm passive_operations{.size = sizeof(fi_ops_cm),
                             .setname = guarded<set_passive_name>,
                             .getname = guarded<get_passive_name>,
                             .getpeer = not_offered,
                             .connect = not_offered,
                             .listen = guarded<listen>,
                             .accept = not_offered,
                             .reject = guarded<reject>,
                             .shutdown = not_offered,
                             .join = not_offered};

}  // namespace

void rebind(std::shared_ptr<link::Port>& port, const link::kernel::Binding& binding, const link::Options& options) {
  const link::Port::Role role = port->role();
  const link::Digest auth = port->credentials().auth;
  if (binding.wish.port == port->credentials().address.port) {
    link::kernel::Binding elsewhere = binding;
    elsewhere.wish.port = 0;
    elsewhere.ports = {};
    port = link::kernel::open_port(elsewhere, role, auth, options);  // It would be in its own way.
  }
  port = link::kernel::open_port(binding, role, auth, options);
}

PassiveEndpoint::PassiveEndpoint(Fabric& fabric, const fi_info& info, void* context)
    : Object(FI_CLASS_PEP, context),
      fabric_(fabric),
      info_(copy_of(&info)),
      format_(AddressFormat::of(fabric.persona, info.addr_format)) {
  ops = &option_operations;
  cm = &passive_operations;
  const link::Bytes own_key = auth_key_of(info.ep_attr);
  port_ = link::kernel::open_port(fabric.binding(info), link::Port::Role::passive,
                                  fabric.digest(!own_key.empty() ? own_key : auth_key_of(info.domain_attr)),
                                  fabric.settings.link);
  address_ = port_->credentials().address;
  const std::lock_guard lock(os::process_mutex());
  handles.endpoints.insert(&fid);
}

PassiveEndpoint::~PassiveEndpoint() {
  std::unique_lock<os::RecursiveMutex> service_lock;
  if (port_) {
    service_lock = std::unique_lock(port_->service().mutex());
    port_->on_request(nullptr);
  }
  {
    const std::lock_guard lock(os::process_mutex());
    handles.endpoints.erase(&fid);
    std::erase_if(handles.requests, [&](const auto& entry) {
      const Handle& handle = *entry.second;
      if (handle.owner == this && !handle.claimed) {
        port_->reject(handle.request.peer, {});
      }
      return handle.owner == this;
    });
  }
  if (events_) {
    events_->forget(&fid);
  }
}

int PassiveEndpoint::bind(struct fid* other, uint64_t /*flags*/) {
  bind_events(events_, other);
  return 0;
}

int PassiveEndpoint::control(int command, void* argument) {
  // The backlog is always as deep as the system allows.
  return command == FI_BACKLOG && required(static_cast<int*>(argument), "arg") > 0 ? 0
         : command == FI_BACKLOG                                                   ? -FI_EINVAL
                                                                                   : -FI_ENOSYS;
}

void PassiveEndpoint::set_name(const void* address, size_t size) {
  if (listening_ || !port_) {
    throw Error(FI_EOPBADSTATE, "cannot give a name to a passive endpoint that is listening");
  }
  link::kernel::Binding binding = fabric_->binding(*info_);
  binding.wish = format_.binding(format_.decode(address, size)).wish;
  rebind(port_, binding, fabric_->settings.link);
  address_ = port_->credentials().address;
}

int PassiveEndpoint::get_name(void* address, size_t& size) const { return format_.write(address_, address, size); }

void PassiveEndpoint::listen() {
  if (!events_ || !port_) {
    throw Error(events_ ? FI_EOPBADSTATE : FI_ENOEQ,
                "listening needs an event queue, and an address that no endpoint has taken");
  }
  const std::lock_guard lock(port_->service().mutex());
  port_->on_request(
      [this](link::Identity peer, const link::Address& name, link::Bytes data) { on_request(peer, name, data); });
  port_->start();
  listening_ = true;
}

void PassiveEndpoint::on_request(link::Identity peer, const link::Address& name, link::Bytes data) {
  const link::Address shown =
      name.kind == link::Address::Kind::open || format_.is_sockaddr() ? name : link::Address::naming(peer);
  auto handle =
      std::make_unique<Handle>(Handle{{FI_CLASS_CONNREQ, nullptr, &handle_operations}, this, {port_, peer, shown}});
  Info info = copy_of(info_.get());
  format_.store(address_.without_secret(), info->src_addr, info->src_addrlen);
  format_.store(shown, info->dest_addr, info->dest_addrlen);
  info->handle = &handle->fid;
  {
    const std::lock_guard lock(os::process_mutex());
    handles.requests.emplace(info->handle, std::move(handle));
  }
  events_->add_connection_event(FI_CONNREQ, &fid, std::move(info), data);
}

void PassiveEndpoint::reject(const struct fid* handle, link::Bytes data) {
  const std::lock_guard service_lock(required(port_.get(), "the passive endpoint's address").service().mutex());
  const std::lock_guard lock(os::process_mutex());
  const auto found = handles.requests.find(handle);
  if (found == handles.requests.end() || found->second->owner != this) {
    throw Error(FI_EINVAL, "the handle is not that of a waiting connection request");
  }
  port_->reject(found->second->request.peer, data);
  handles.requests.erase(found);
}

std::optional<PassiveEndpoint::ConnectionRequest> PassiveEndpoint::claim_request(const struct fid* handle) {
  const std::lock_guard lock(os::process_mutex());
  const auto found = handles.requests.find(handle);
  if (found == handles.requests.end() || std::exchange(found->second->claimed, true)) {
    return std::nullopt;
  }
  return found->second->request;
}

void PassiveEndpoint::forget_request(link::Identity peer, const link::Port& port) {
  const std::lock_guard lock(os::process_mutex());
  std::erase_if(handles.requests, [&](const auto& entry) {
    return entry.second->request.peer == peer && entry.second->request.port.get() == &port;
  });
}

void PassiveEndpoint::abandon_request(link::Identity peer, link::Port& port) {
  const std::lock_guard service_lock(port.service().mutex());
  forget_request(peer, port);
  port.reject(peer, {});
}

std::optional<link::Address> PassiveEndpoint::yield_address(const struct fid* handle) {
  {
    const std::lock_guard lock(os::process_mutex());
    if (!handles.endpoints.contains(handle)) {
      return std::nullopt;
    }
  }
  PassiveEndpoint& passive = live(const_cast<struct fid*>(handle));
  if (passive.listening_) {
    throw Error(FI_EADDRINUSE, "the passive endpoint is listening at its address");
  }
  passive.port_.reset();
  return passive.address_.without_secret();
}

}  // namespace weft::ofi
