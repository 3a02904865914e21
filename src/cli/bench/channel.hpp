#pragma once

#include <chrono>
#include <cstring>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "cli/bench/trial.hpp"
#include "os/descriptor.hpp"

namespace weft::cli::bench {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Returns the result of a system call, or throws with errno and `what` if it is negative.
long checked(long result, std::string_view what);

/// Whether `fd` has something to read, or has been hung up, within the time.
bool readable(int fd, std::chrono::milliseconds patience);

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

struct Message {
  enum class Kind : uint32_t { greeting = 0x77656674, order, share, result, failure };
  Kind kind;
  std::string body;
};

/// Control messages between the coordinator and one rank, over a socket pair or TCP. None is sent while timing.
class Channel {
 public:
  explicit Channel(os::Descriptor socket) : socket_(std::move(socket)) {}
  static std::pair<Channel, Channel> pair();

  /// A lost message shows as the end of the stream at the next receive.
  void send(Message::Kind kind, std::string_view body);
  void send_failure(Status status, std::string_view cause);
  /// Empty at the end of the stream, or if what arrives is not a message.
  std::optional<Message> receive();
  int fd() const { return socket_.get(); }

 private:
  os::Descriptor socket_;
};

/// The failure that a message of that kind carries.
Failure failure_in(const Message& message);

/// Runs `job` and sends the coordinator what it returns, or why it failed.
void report(Channel& channel, const std::function<std::string()>& job);

/// One rank's view of the ranks of a trial.
class Team {
 public:
  Team(Channel& channel, uint32_t rank, uint32_t size) : channel_(channel), rank_(rank), size_(size) {}

  uint32_t rank() const { return rank_; }
  bool leads() const { return rank_ == 0; }

  /// Gives every rank the bytes of all. Sleeps until they have come, or else keeps calling `meanwhile`.
  std::vector<std::string> share(std::string_view bytes, const std::function<void()>& meanwhile = {});

  /// The value that `rank` gave.
  template <typename Value>
  Value share_from(uint32_t rank, const Value& own) {
    return unpack<Value>(share(pack(own)).at(rank));
  }

 private:
  Channel& channel_;
  uint32_t rank_;
  uint32_t size_;
};

/// The coordinator's side: relays what the ranks share until all have gone, and returns the leader's result.
/// Throws the first Failure that a rank reports. `explain_exit` gives the one for a rank that left without a word.
std::string coordinate(std::span<Channel> ranks, double timeout_seconds,
                       const std::function<Failure(size_t rank)>& explain_exit);

}  // namespace weft::cli::bench
