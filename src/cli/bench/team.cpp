#include "cli/bench/team.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <optional>

#include "cli/system_call.hpp"

namespace weft::cli::bench {
namespace {

Failure failure_in(const Channel::Message& message) {
  const auto status = unpack<Status>(message.body.substr(0, sizeof(Status)));
  return {std::clamp(status, Status::refused, Status::timed_out), message.body.substr(sizeof(Status))};
}

/// Once every rank has given its share, hands all of them to each.
void relay_when_complete(std::span<Channel> ranks, std::vector<std::optional<std::string>>& shares) {
  if (std::find(shares.begin(), shares.end(), std::nullopt) != shares.end()) {
    return;
  }
  for (auto& rank : ranks) {
    for (const auto& share : shares) {
      rank.send(Channel::Kind::share, *share);
    }
  }
  std::fill(shares.begin(), shares.end(), std::nullopt);
}

}  // namespace

void send_failure(Channel& channel, const Failure& failure) {
  channel.send(Channel::Kind::failure, pack(failure.status()).append(failure.what()));
}

void report(Channel& channel, const std::function<std::string()>& job) {
  try {
    channel.send(Channel::Kind::result, job());
  } catch (const Failure& failure) {
    send_failure(channel, failure);
  } catch (const std::exception& error) {
    send_failure(channel, {Status::failed, error.what()});
  }
}

std::vector<std::string> Team::share(std::string_view bytes, const std::function<void()>& meanwhile) {
  channel_.send(Channel::Kind::share, bytes);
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
      if (message->kind == Channel::Kind::failure) {
        throw failure_in(*message);
      }
      if (message->kind == Channel::Kind::share) {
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
