#pragma once

#include <memory>

#include "ofi/address_vector.hpp"
#include "ofi/endpoint/bindings.hpp"
#include "ofi/offer.hpp"

namespace weft::ofi {

class SharedReceiveContext;

/// What every fid_ep has: default flags, bindings, and the core::Context that takes its transfers. Each kind that
/// libfabric names derives from this. Where a kind does not define a call, that call is an error.
class Endpoint : public Object<Endpoint, fid_ep> {
 public:
  virtual ~Endpoint() = default;

  int bind(struct fid* other, uint64_t flags);
  int control(int command, void* argument);
  int open_operations(const char* name, void** table);
  int close();
  void cancel(void* context);

  virtual void enable() {}
  virtual const link::Address& name() const;
  virtual void set_name(const link::Address& wish);
  virtual void bind_addresses(AddressVector& addresses);
  virtual void bind_shared_receive(SharedReceiveContext& receives);
  virtual int open_context(size_t fclass, int index, uint64_t flags, fid_ep** result, void* context);
  virtual void set_min_multi_receive(size_t bytes);

  /// The endpoint that an alias stands for; else this one.
  Endpoint& base() const { return *base_; }
  Bindings& bindings() const { return base_->bindings_; }
  /// `direction` has either FI_TRANSMIT or FI_RECV.
  uint64_t& default_flags(uint64_t direction);

  const Use<Domain> domain;
  const std::shared_ptr<core::Context> core;
  uint64_t transmit_flags = 0;
  uint64_t receive_flags = 0;
  uint32_t gni_hashes_tags = 0;  ///< GNI_HASH_TAG_IMPL. It is stored for get_val, and has no effect.

 protected:
  Endpoint(Domain& domain, size_t fclass, std::shared_ptr<core::Context> core, void* context);

  /// The kind's own part of fi_close. Returns why completed sends were lost, if any were.
  virtual link::Failure finish() { return {}; }

  Endpoint* base_ = this;
  Use<EventQueue> events_;

 private:
  Bindings bindings_;
};

/// Another handle for an endpoint, with default flags of its own.
class EndpointAlias final : public Endpoint {
 public:
  explicit EndpointAlias(Endpoint& original);

 private:
  Use<Endpoint> original_;
};

extern fi_ops_ep endpoint_operations;
// The entries of fi_ops_cm that every kind has.
int set_endpoint_name(fid* object, void* address, size_t size);
int get_endpoint_name(fid* object, void* address, size_t* size);
/// Copies an option's value to the caller of fi_getopt, and sets its size.
int write_option(size_t option, void* value, size_t* size);

}  // namespace weft::ofi
