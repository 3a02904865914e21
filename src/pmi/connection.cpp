#include "pmi/connection.hpp"

#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>

#include "os/parse.hpp"
#include "pmi/error.hpp"

namespace weft::pmi {

os::Descriptor dial(std::string_view address) {
  const std::string host(os::take_until(address, ':'));
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::string(address).c_str(), &hints, &found) == 0) {
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
    for (const auto* each = found; each != nullptr; each = each->ai_next) {
      os::Descriptor socket(::socket(each->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
      if (connect(socket.get(), each->ai_addr, each->ai_addrlen) == 0) {
        return socket;
      }
    }
  }
  return {};
}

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

Message Connection::next_reply() {
  auto reply = receive();
  if (!reply) {
    throw Error("the launcher closed its PMI connection");
  }
  return std::move(*reply);
}

Message Connection::ask(const Message& request) {
  send(request);
  return next_reply();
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
