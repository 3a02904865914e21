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

/// No time at all means no limit.
void limit_wait(int fd, int option, timeval patience) {
  checked(::setsockopt(fd, SOL_SOCKET, option, &patience, sizeof patience), "setsockopt");
}

}  // namespace

Channel::Channel(os::Socket socket) : socket_(std::move(socket).release_blocking()) {
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    limit_wait(fd(), option, {.tv_sec = 5});
  }
}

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

void Channel::wait_without_limit() { limit_wait(fd(), SO_RCVTIMEO, {}); }

}  // namespace weft::cli
