#include "pmi/connection.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace weft::pmi {

bool Connection::send(const Message& message) {
  const auto text = format_message(wire_, message);
  const std::lock_guard lock(sending_);
  for (std::string_view rest = text; !rest.empty();) {
    const auto sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(static_cast<size_t>(sent));
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

std::optional<Message> Connection::receive() {
  while (true) {
    if (auto message = take_message(wire_, input_)) {
      return message;
    }
    std::array<char, 4096> buffer;
    const auto received = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (received > 0) {
      input_.append(buffer.data(), static_cast<size_t>(received));
    } else if (received == 0 || errno != EINTR) {
      return std::nullopt;
    }
  }
}

}  // namespace weft::pmi
