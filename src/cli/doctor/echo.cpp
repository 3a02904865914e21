#include "cli/doctor/echo.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <array>

#include "cli/system_call.hpp"
#include "os/environment.hpp"
#include "os/error.hpp"
#include "os/socket.hpp"
#include "runtime/setting_values.hpp"
#include "runtime/site_file.hpp"

namespace weft::cli::doctor {
namespace {

// The second is several jumbo frames, so that a link which drops full-sized packets shows.
constexpr std::array<size_t, 2> echo_bytes{8, size_t{64} << 10};
constexpr size_t max_callers = 256;
constexpr std::chrono::milliseconds stop_check_interval(20);

/// Sends so many bytes and receives as many, or the other way round. Throws os::Error if that fails or is late.
void bounce(int socket, size_t bytes, bool sends_first, Seconds patience) {
  const auto deadline = os::Clock::now() + patience;
  std::vector<std::byte> buffer(bytes);
  for (const bool sending : {sends_first, !sends_first}) {
    for (size_t done = 0; done < bytes;) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - os::Clock::now());
      pollfd wanted{socket, static_cast<short>(sending ? POLLOUT : POLLIN)};
      if (poll(&wanted, 1, std::max(0, static_cast<int>(left.count()))) == 0) {
        throw os::Error(ETIMEDOUT, fmt::format("no echo of {} bytes in {:.3g} s", bytes, patience.count()).c_str());
      }
      const auto moved = sending ? send(socket, &buffer[done], bytes - done, MSG_NOSIGNAL)
                                 : recv(socket, &buffer[done], bytes - done, 0);
      if (moved > 0) {
        done += static_cast<size_t>(moved);
      } else if (const int code = moved == 0 ? ECONNRESET : errno; code != EAGAIN && code != EINTR) {
        throw os::Error(code, os::describe_errno(code));
      }
    }
  }
}

os::SocketAddress place_of(const LinkEnd& end, uint16_t port) {
  return {os::Ip::parse(end.address).value_or(os::Ip::loopback()), port};
}

os::Descriptor dial_over(const Link& link, uint16_t port) {
  sockaddr_storage source{};
  sockaddr_storage target{};
  const socklen_t size = place_of(link.from_end, 0).store(source);
  place_of(link.to_end, port).store(target);
  os::Descriptor dialled(socket(source.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!dialled || bind(dialled.get(), reinterpret_cast<sockaddr*>(&source), size) != 0 ||
      (connect(dialled.get(), reinterpret_cast<sockaddr*>(&target), size) != 0 && errno != EINPROGRESS)) {
    const int code = errno;
    throw os::Error(code, os::describe_errno(code));
  }
  return dialled;
}

os::Socket listen_on_end(const LinkEnd& end) try {
  const auto setting = runtime::setting_value("FI_WEFT_PORT_RANGE");
  const auto range = setting.empty() ? link::kernel::PortRange() : runtime::parse_port_range(setting);
  for (uint32_t port = range.first; port <= range.last; ++port) {
    if (auto listener = os::Socket::listen_tcp(place_of(end, static_cast<uint16_t>(port)), true)) {
      return listener;
    }
  }
  return {};
} catch (const os::Error&) {
  return {};
}

// Here and in accept_callers, a failure is the caller's to report.
void echo_to(const os::Socket& caller, Seconds patience) try {
  // The caller must be the first to give up, or it would take a silent link for one that hangs up.
  for (const size_t bytes : echo_bytes) {
    bounce(caller.get(), bytes, false, patience * 1.1);
  }
} catch (const os::Error&) {
  return;
}

void accept_callers(const std::stop_token& stop, const os::Socket& listener, Seconds patience) try {
  std::vector<std::jthread> echoes;
  while (!stop.stop_requested() && echoes.size() < max_callers) {
    if (auto caller = readable(listener.get(), stop_check_interval) ? listener.accept() : os::Socket()) {
      echoes.emplace_back(echo_to, std::move(caller), patience);
    }
  }
} catch (const std::exception&) {
  return;
}

}  // namespace

EchoServer::EchoServer(std::span<const Link> links, int rank, Seconds patience) {
  for (const auto& link : links) {
    if (link.to != rank || !link.is_up() || ports_.contains(link.to_end.address)) {
      continue;
    }
    if (auto listener = listen_on_end(link.to_end)) {
      ports_[link.to_end.address] = listener.local_address().port;
      listeners_.emplace_back(accept_callers, std::move(listener), patience);
    }
  }
}

Link try_link(Link link, uint16_t port, Seconds patience) {
  try {
    const auto dialled = dial_over(link, port);
    bounce(dialled.get(), echo_bytes.front(), true, patience);
    link.outcome = Exchange::Outcome::broken;
    bounce(dialled.get(), echo_bytes.back(), true, patience);
    link.outcome = Exchange::Outcome::ok;
  } catch (const os::Error& error) {
    link.error = error.what();
  }
  return link;
}

}  // namespace weft::cli::doctor
