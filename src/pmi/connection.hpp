#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "os/descriptor.hpp"
#include "pmi/wire.hpp"

namespace weft::pmi {

/// Connects to "host:port". Empty if that fails.
os::Descriptor dial(std::string_view address);

/// PMI messages over a blocking stream socket. Any thread may send; one at a time may receive.
class Connection {
 public:
  Connection(os::Descriptor socket, Wire wire) : socket_(std::move(socket)), wire_(wire) {}

  Wire wire() const { return wire_; }
  void switch_to(Wire wire) { wire_ = wire; }

  /// False if the other end has gone.
  bool send(const Message& message) { return send_text(format_message(wire_, message)); }
  bool send_text(std::string_view text);
  /// Empty once the other end has gone.
  std::optional<Message> receive();
  /// For a client of a launcher. These throw Error if it has gone.
  Message next_reply();
  Message ask(const Message& request);

  // The steps of receive(), for a caller that waits on several sockets.
  int socket() const { return socket_.get(); }
  /// Waits for some bytes. False once the other end has gone.
  bool read_more();
  /// The next message if all of it has been read. Sets `text` to the bytes that it came as.
  std::optional<Message> take(std::string& text);
  /// All that has been read, whole messages or not.
  std::string take_text() { return std::exchange(input_, {}); }

 private:
  os::Descriptor socket_;
  std::atomic<Wire> wire_;
  std::mutex sending_;
  std::string input_;
};

}  // namespace weft::pmi
