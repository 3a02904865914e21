#include "pmi/connection.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace weft::pmi {

bool Connection::send_text(std::string_view text) {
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
  auto message = take_message(wire_, input_);
  while (!message && read_more()) {
    message = take_message(wire_, input_);
  }
  return message;
}

bool Connection::read_more() {
  std::array<char, 4096> buffer;
  const auto received = recv(socket_.get(), buffer.data(), buffer.size(), 0);
  if (received > 0) {
    input_.append(buffer.data(), static_cast<size_t>(received));
  }
  return received > 0 || (received < 0 && errno == EINTR);
}

std::optional<Message> Connection::take(std::string& text) {
  text = input_;
  auto message = take_message(wire_, input_);
  text.resize(text.size() - input_.size());
  return message;
}

}  // namespace weft::pmi
