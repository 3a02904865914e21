#pragma once

#include <memory>
#include <optional>
#include <string>

#include "os/descriptor.hpp"
#include "pmi/connection.hpp"

namespace weft::pmi {

/// Broadcast among the bridges of one node, which no launcher offers between barriers. The node's first rank is the
/// hub. Every member, the sender included, hears every message, and all hear them in the same order.
class NodeBus {
 public:
  /// Listens on a fresh abstract socket, in case this process turns out to be the hub.
  NodeBus();
  const std::string& address() const { return address_; }

  /// Connects to the hub. The process whose address that is relays for `members` members from then on.
  void join(const std::string& hub_address, size_t members);

  /// The command of a member's last message. If it goes without one, the hub broadcasts `lost` in its place.
  static constexpr const char* farewell = "left";
  static constexpr const char* lost = "lost";

  void broadcast(const Message& message) { hub_->send(message); }
  /// Empty once the hub has gone.
  std::optional<Message> receive() { return hub_->receive(); }

 private:
  os::Descriptor listener_;
  std::string address_;
  std::optional<Connection> hub_;
};

}  // namespace weft::pmi
