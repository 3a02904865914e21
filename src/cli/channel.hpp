#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "os/descriptor.hpp"
#include "os/socket.hpp"

namespace weft::cli {

/// Control messages between two processes of this command, over a socket pair or TCP.
class Channel {
 public:
  /// The first spells "weft", so that a stranger's bytes do not pass for a greeting.
  enum class Kind : uint32_t { greeting = 0x77656674, order, share, result, failure, proof };

  struct Message {
    Kind kind;
    std::string body;
  };

  explicit Channel(os::Descriptor socket) : socket_(std::move(socket)) {}
  /// Over TCP, a send or a receive gives up after a few seconds.
  explicit Channel(os::Socket socket);
  static std::pair<Channel, Channel> pair();

  /// A lost message shows as the end of the stream at the next receive.
  void send(Kind kind, std::string_view body);
  /// Empty at the end of the stream, or if what arrives is not a message.
  std::optional<Message> receive();
  /// Lets each later receive wait as long as it must.
  void wait_without_limit();
  int fd() const { return socket_.get(); }

 private:
  os::Descriptor socket_;
};

/// A plain value as the body of a message.
template <typename Value>
std::string pack(const Value& value) {
  static_assert(std::is_trivially_copyable_v<Value>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <typename Value>
Value unpack(std::string_view bytes) {
  if (bytes.size() != sizeof(Value)) {
    throw std::runtime_error("a control message has the wrong length");
  }
  Value value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace weft::cli
