#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "os/descriptor.hpp"
#include "pmi/wire.hpp"

namespace weft::pmi {

/// PMI messages over a blocking stream socket. Any thread may send; one at a time may receive.
class Connection {
 public:
  Connection(os::Descriptor socket, Wire wire) : socket_(std::move(socket)), wire_(wire) {}

  Wire wire() const { return wire_; }
  void switch_to(Wire wire) { wire_ = wire; }

  /// False if the other end has gone.
  bool send(const Message& message);
  /// Empty once the other end has gone.
  std::optional<Message> receive();

 private:
  os::Descriptor socket_;
  std::atomic<Wire> wire_;
  std::mutex sending_;
  std::string input_;
};

}  // namespace weft::pmi
