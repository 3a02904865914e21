#include "cli/bench/channel.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <system_error>

namespace weft::cli::bench {
namespace {

struct Header {
  Message::Kind kind;
  uint32_t length;
};

constexpr uint32_t max_body_bytes = 1 << 20;

bool receive_exactly(int fd, void* bytes, size_t length) {
  return length == 0 || ::recv(fd, bytes, length, MSG_WAITALL) == static_cast<ssize_t>(length);
}

/// Once every rank has given its share, hands all of them to each.
void relay_when_complete(std::span<Channel> ranks, std::vector<std::optional<std::string>>& shares) {
  if (std::find(shares.begin(), shares.end(), std::nullopt) != shares.end()) {
    return;
  }
  for (auto& rank : ranks) {
    for (const auto& share : shares) {
      rank.send(Message::Kind::share, *share);
    }
  }
  std::fill(shares.begin(), shares.end(), std::nullopt);
}

}  // namespace

long checked(long result, std::string_view what) {
  if (result < 0) {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(), std::string(what));
  }
  return result;
}

bool readable(int fd, std::chrono::milliseconds patience) {
  pollfd watched{fd, POLLIN, 0};
  return ::poll(&watched, 1, static_cast<int>(patience.count())) > 0;
}

std::pair<Channel, Channel> Channel::pair() {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  return {Channel(os::Descriptor(ends[0])), Channel(os::Descriptor(ends[1]))};
}

void Channel::send(Message::Kind kind, std::string_view body) {
  const auto frame = pack(Header{kind, static_cast<uint32_t>(body.size())}).append(body);
  ::send(fd(), frame.data(), frame.size(), MSG_NOSIGNAL);
}

void Channel::send_failure(Status status, std::string_view cause) {
  send(Message::Kind::failure, pack(status).append(cause));
}

std::optional<Message> Channel::receive() {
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

Failure failure_in(const Message& message) {
  const auto status = unpack<Status>(message.body.substr(0, sizeof(Status)));
  return {std::clamp(status, Status::refused, Status::timed_out), message.body.substr(sizeof(Status))};
}

void report(Channel& channel, const std::function<std::string()>& job) {
  try {
    channel.send(Message::Kind::result, job());
  } catch (const Failure& failure) {
    channel.send_failure(failure.status(), failure.what());
  } catch (const std::exception& error) {
    channel.send_failure(Status::failed, error.what());
  }
}

std::vector<std::string> Team::share(std::string_view bytes, const std::function<void()>& meanwhile) {
  channel_.send(Message::Kind::share, bytes);
  while (meanwhile && !readable(channel_.fd(), {})) {
    meanwhile();
  }
  std::vector<std::string> shares;
  while (shares.size() < size_) {
    auto message = channel_.receive();
    if (!message) {
      throw Failure(Status::failed, "the coordinator has gone");
    }
    shares.push_back(std::move(message->body));
  }
  return shares;
}

std::string coordinate(std::span<Channel> ranks, double timeout_seconds,
                       const std::function<Failure(size_t rank)>& explain_exit) {
  const auto start = Clock::now();
  std::vector<pollfd> watched;
  for (const auto& rank : ranks) {
    watched.push_back({rank.fd(), POLLIN, 0});
  }
  std::vector<std::optional<std::string>> shares(ranks.size());
  std::string result;

  for (size_t remaining = ranks.size(); remaining > 0;) {
    const auto left_ms = static_cast<int>((timeout_seconds - seconds_since(start)) * 1000);
    if (left_ms <= 0) {
      throw Failure(Status::timed_out, fmt::format("no end after {:.3g} s", timeout_seconds));
    }
    if (::poll(watched.data(), watched.size(), left_ms) <= 0) {
      continue;
    }
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      if (watched[rank].revents == 0) {
        continue;
      }
      auto message = ranks[rank].receive();
      if (!message) {
        throw explain_exit(rank);
      }
      if (message->kind == Message::Kind::failure) {
        throw failure_in(*message);
      }
      if (message->kind == Message::Kind::share) {
        shares[rank] = std::move(message->body);
        continue;
      }
      if (rank == 0) {
        result = std::move(message->body);
      }
      watched[rank].fd = -1;
      --remaining;
    }
    relay_when_complete(ranks, shares);
  }
  return result;
}

}  // namespace weft::cli::bench
