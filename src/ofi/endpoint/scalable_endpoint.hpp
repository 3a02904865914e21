#pragma once

#include <bitset>

#include "ofi/endpoint/active_endpoint.hpp"

namespace weft::ofi {

/// One address with several contexts. The transmit and the receive context of one index share a core::Context, which
/// has a worker to itself.
class ScalableEndpoint final : public ActiveEndpoint {
 public:
  ScalableEndpoint(Domain& domain, const fi_info& info, void* context);

  void enable() override;
  int open_context(size_t fclass, int index, uint64_t flags, fid_ep** result, void* context) override;
  void set_min_multi_receive(size_t bytes) override;
  void on_context_closed(size_t fclass, size_t index) { direction(fclass).is_open[index] = false; }

 private:
  struct Direction {
    size_t count;
    std::bitset<contexts_max> is_open;
  };

  Direction& direction(size_t fclass) { return fclass == FI_CLASS_TX_CTX ? transmit_ : receive_; }

  Direction transmit_;
  Direction receive_;
};

/// A transmit or a receive context of a scalable endpoint.
class ScalableContext final : public Endpoint {
 public:
  ScalableContext(ScalableEndpoint& endpoint, size_t fclass, size_t index, std::shared_ptr<core::Context> core,
                  void* context);

  void enable() override;
  const link::Address& name() const override { return endpoint_->name(); }
  void set_name(const link::Address& wish) override;
  void bind_addresses(AddressVector& addresses) override { endpoint_->bind_addresses(addresses); }

 private:
  link::Failure finish() override;

  Use<ScalableEndpoint> endpoint_;
  size_t index_;
};

}  // namespace weft::ofi
