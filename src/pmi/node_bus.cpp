#include "pmi/node_bus.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "os/process.hpp"
#include "pmi/error.hpp"

namespace weft::pmi {
namespace {

constexpr socklen_t name_offset = offsetof(sockaddr_un, sun_path);

void check(bool succeeded) {
  if (!succeeded) {
    throw Error("cannot reach the other ranks of this node: " + std::generic_category().message(errno));
  }
}

os::Descriptor new_socket() { return os::Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

// Anyone may connect to an abstract socket.
bool is_own_user(const os::Descriptor& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && os::is_own_user(peer.uid, peer.pid);
}

struct Hub {
  std::deque<Connection> members;
  std::mutex order;

  void send_to_all(const Message& message) {
    const std::lock_guard lock(order);
    for (auto& member : members) {
      member.send(message);
    }
  }

  void relay(Connection& from) {
    bool has_left = false;
    while (const auto message = from.receive()) {
      has_left = message->command == NodeBus::farewell;
      send_to_all(*message);
    }
    if (!has_left) {
      send_to_all({NodeBus::lost});
    }
  }
};

}  // namespace

NodeBus::NodeBus() : listener_(new_socket()) {
  // Binding to no name makes the kernel choose an unused abstract one.
  sockaddr_un name{.sun_family = AF_UNIX};
  socklen_t length = sizeof name;
  check(listener_ && bind(listener_.get(), reinterpret_cast<sockaddr*>(&name), name_offset) == 0 &&
        listen(listener_.get(), SOMAXCONN) == 0 &&
        getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&name), &length) == 0);
  address_.assign(name.sun_path + 1, length - name_offset - 1);
}

void NodeBus::join(const std::string& hub_address, size_t members) {
  sockaddr_un name{.sun_family = AF_UNIX};
  const size_t length = name_offset + 1 + hub_address.copy(name.sun_path + 1, sizeof name.sun_path - 1);
  auto socket = new_socket();
  check(socket && connect(socket.get(), reinterpret_cast<sockaddr*>(&name), static_cast<socklen_t>(length)) == 0);
  hub_.emplace(std::move(socket), Wire::pmi2);

  if (hub_address == address_) {
    const auto hub = std::make_shared<Hub>();
    while (hub->members.size() < members) {
      os::Descriptor member(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      check(static_cast<bool>(member));
      if (is_own_user(member)) {
        hub->members.emplace_back(std::move(member), Wire::pmi2);
      }
    }
    for (auto& member : hub->members) {
      std::thread([hub, &member] { hub->relay(member); }).detach();
    }
  }
  listener_.close();
}

}  // namespace weft::pmi
