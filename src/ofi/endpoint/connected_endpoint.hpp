#pragma once

#include <atomic>
#include <optional>

#include "core/connected_context.hpp"
#include "ofi/endpoint/active_endpoint.hpp"

namespace weft::ofi {

/// FI_EP_MSG. It shares its worker with others, and one that accepts also uses its passive endpoint's port.
class ConnectedEndpoint final : public PlainEndpoint {
 public:
  ConnectedEndpoint(Domain& domain, const fi_info& info, void* context);

  void set_name(const link::Address& wish) override;
  void connect(const link::Address& peer, link::Bytes data);
  void accept(link::Bytes data);
  int shut_down();
  const std::optional<link::Address>& peer() const { return peer_; }

 private:
  void prepare() override;
  std::shared_ptr<core::Worker> choose_worker() override;
  link::Failure finish() override;

  core::ConnectedContext& connection() const { return static_cast<core::ConnectedContext&>(*core); }
  void begin(bool accepting);
  void report(const core::ConnectedContext::Change& change);

  std::optional<link::Identity> requester_;  ///< The peer that has asked for this connection.
  std::optional<link::Address> peer_;
  std::atomic<bool> has_begun_ = false;
  std::atomic<bool> is_shut_down_ = false;
};

}  // namespace weft::ofi
