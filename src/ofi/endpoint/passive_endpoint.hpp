#pragma once

#include <memory>
#include <optional>

#include "link/handshake/port.hpp"
#include "ofi/event_queue.hpp"
#include "ofi/fabric.hpp"

namespace weft::ofi {

class PassiveEndpoint : public Object<PassiveEndpoint, fid_pep> {
 public:
  /// What an endpoint needs in order to accept a connection.
  struct ConnectionRequest {
    std::shared_ptr<link::Port> port;
    link::Identity peer;
    link::Address name;
  };

  PassiveEndpoint(Fabric& fabric, const fi_info& info, void* context);
  ~PassiveEndpoint();

  int bind(struct fid* other, uint64_t flags);
  int control(int command, void* argument);

  void set_name(const void* address, size_t size);
  int get_name(void* address, size_t& size) const;
  void listen();
  void reject(const struct fid* handle, link::Bytes data);

  // What an fi_info's handle stands for. It may be stale, so it is looked up and never followed.
  static std::optional<ConnectionRequest> claim_request(const struct fid* handle);
  static void forget_request(link::Identity peer, const link::Port& port);
  /// The endpoint that claimed the request closes without accepting it, so the peer is rejected.
  static void abandon_request(link::Identity peer, link::Port& port);
  /// A passive endpoint gives up its address to an active one.
  static std::optional<link::Address> yield_address(const struct fid* handle);

 private:
  void on_request(link::Identity peer, const link::Address& name, link::Bytes data);

  Use<Fabric> fabric_;
  Info info_;
  AddressFormat format_;
  Use<EventQueue> events_;
  link::Address address_;
  std::shared_ptr<link::Port> port_;
  bool listening_ = false;
};

/// Moves a port that has not started to another address. It stays as it was if that fails.
void rebind(std::shared_ptr<link::Port>& port, const link::kernel::Binding& binding, const link::Options& options);

/// The data of fi_connect, fi_accept or fi_reject.
inline link::Bytes connection_data(const void* data, size_t size) {
  return {static_cast<const std::byte*>(data), data != nullptr ? size : 0};
}

}  // namespace weft::ofi
