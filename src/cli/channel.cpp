#include "cli/channel.hpp"

#include <sys/socket.h>

#include <array>

#include "cli/system_call.hpp"

namespace weft::cli {
namespace {

struct Header {
  Channel::Kind kind;
  uint32_t length;
};

constexpr uint32_t max_body_bytes = 1 << 20;

bool receive_exactly(int fd, void* bytes, size_t length) {
  return length == 0 || ::recv(fd, bytes, length, MSG_WAITALL) == static_cast<ssize_t>(length);
}

}  // namespace

std::pair<Channel, Channel> Channel::pair() {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  return {Channel(os::Descriptor(ends[0])), Channel(os::Descriptor(ends[1]))};
}

void Channel::send(Kind kind, std::string_view body) {
  const auto frame = pack(Header{kind, static_cast<uint32_t>(body.size())}).append(body);
  ::send(fd(), frame.data(), frame.size(), MSG_NOSIGNAL);
}

std::optional<Channel::Message> Channel::receive() {
  Header header{};
  if (!receive_exactly(fd(), &header, sizeof header) || header.length > max_body_bytes) {
    return std::nullopt;
  }
  Message message{header.kind, std::string(header.length, '\0')};
  if (!receive_exactly(fd(), message.body.data(), message.body.size())) {
    return std::nullopt;
  }
  return message;
}

}  // namespace weft::cli
