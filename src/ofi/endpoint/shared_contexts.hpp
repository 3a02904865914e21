#pragma once

#include "ofi/endpoint/endpoint.hpp"

namespace weft::ofi {

/// Holds the receives of the endpoints that are bound to it. Its own core::Context never starts.
class SharedReceiveContext final : public Endpoint {
 public:
  SharedReceiveContext(Domain& domain, const fi_rx_attr* attributes, void* context);

  /// An endpoint that is bound to it is being enabled.
  void serve(Endpoint& endpoint);
};

/// Endpoints have no transmit resource to save by sharing, so this only carries default flags.
class SharedTransmitContext : public Object<SharedTransmitContext, fid_stx> {
 public:
  SharedTransmitContext(Domain& domain, const fi_tx_attr* attributes, void* context);

  const Use<Domain> domain;
  const uint64_t flags;
};

}  // namespace weft::ofi
