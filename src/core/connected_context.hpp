#pragma once

#include "core/context.hpp"

namespace weft::core {

/// The context of an FI_EP_MSG endpoint. It has one peer, and one link in its life.
class ConnectedContext final : public Context {
 public:
  /// The connection has come up; or it is down, and perhaps never was up.
  struct Change {
    bool up;
    bool was_up;
    link::Failure failure;
    Bytes data;
  };

  using Context::Context;
  ~ConnectedContext() override { stop(); }

  /// Comes before start(). The listener is called under the worker's lock.
  void on_change(std::function<void(const Change&)> listener) { listener_ = std::move(listener); }
  void connect(const link::Address& address, Bytes data);
  /// Takes the connection that `peer` has asked the port for. False if the peer has gone.
  bool accept(Identity peer, Bytes data);
  /// Cancels posted receives and the large operations that have not started, and sends the small ones. The caller then
  /// calls linger() and conclude(), as in closing.
  void begin_shutdown();

 private:
  Peer* find_peer(fi_addr_t address, int& error) override;
  void on_connected(Peer& peer, Bytes data) override;
  void on_ended(Peer& peer, const link::Ending& ending) override;
  void on_taken_over(Peer& old, Peer& heir) override;
  void adopt(Peer& peer);

  Peer* peer_ = nullptr;
  std::function<void(const Change&)> listener_;
};

}  // namespace weft::core
