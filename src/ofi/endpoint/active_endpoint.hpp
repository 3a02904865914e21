#pragma once

#include "link/kernel/binding.hpp"
#include "ofi/endpoint/shared_contexts.hpp"
#include "runtime/endpoint_group.hpp"

namespace weft::ofi {

/// An endpoint with an address of its own: what fi_endpoint and fi_scalable_ep open.
class ActiveEndpoint : public Endpoint {
 public:
  const link::Address& name() const override { return group_->port->credentials().address; }
  void set_name(const link::Address& wish) override;
  void bind_addresses(AddressVector& addresses) override;
  bool has_addresses() const { return static_cast<bool>(addresses_); }

 protected:
  /// The derived class gives the group its port.
  ActiveEndpoint(Domain& domain, size_t fclass, const fi_info& info, size_t context_count, void* context);

  /// Listens where `info` says, or else at `wish`.
  void open_port(const fi_info& info, link::Port::Role role, const std::optional<link::Address>& wish = {});
  void require_disabled(const char* action) const;
  link::Failure finish() override { return group_->close(); }

  std::shared_ptr<runtime::EndpointGroup> group_;

 private:
  ActiveEndpoint(Domain& domain, size_t fclass, std::shared_ptr<runtime::EndpointGroup> group, void* context);

  link::kernel::Binding binding_;
  Use<AddressVector> addresses_;
};

/// What fi_endpoint opens: an active endpoint with one context, whose receives may be shared with others.
class PlainEndpoint : public ActiveEndpoint {
 public:
  void bind_shared_receive(SharedReceiveContext& receives) override;
  void enable() override;

 protected:
  PlainEndpoint(Domain& domain, const fi_info& info, void* context)
      : ActiveEndpoint(domain, FI_CLASS_EP, info, 1, context) {}

  /// Throws if something that this kind needs is not bound.
  virtual void prepare() = 0;
  /// Comes as late as enable(), because binding a shared receive context changes the lock that the worker must have.
  virtual std::shared_ptr<core::Worker> choose_worker() = 0;

  Use<SharedReceiveContext> shared_receive_;
};

/// FI_EP_RDM or FI_EP_DGRAM.
class ConnectionlessEndpoint final : public PlainEndpoint {
 public:
  ConnectionlessEndpoint(Domain& domain, const fi_info& info, void* context);

 private:
  void prepare() override;
  std::shared_ptr<core::Worker> choose_worker() override { return domain->make_worker(*core); }
};

}  // namespace weft::ofi
