// Traffic that checks itself, for faults to be aimed at.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "scenarios/scenario.hpp"

namespace weft::test {

/// The key of a Server's memory, and of any other that DoomedWork is aimed at.
inline constexpr uint64_t served_key = 1;

/// A process that echoes messages and exposes memory, for Conversations. It sleeps while it has nothing to do.
class Server : public Child {
 public:
  /// `prepare` runs in the new process before it opens its endpoint.
  explicit Server(const std::string& node, const Options& options = {}, const std::function<void()>& prepare = {});
  ~Server();

  const std::string address;
};

/// Rounds of messages, writes, reads and atomics with a Server, in which any loss, repeat or reordering shows.
class Conversation {
 public:
  Conversation(const Endpoint& endpoint, fi_addr_t server);
  Conversation(const Endpoint& endpoint, const Server& server)
      : Conversation(endpoint, endpoint.insert(server.address)) {}

  /// Posts a round, and leaves it in flight.
  void start();
  /// Waits for that round. Throws unless all of it succeeded with the right bytes.
  void finish();
  void round();
  /// How many atomics of anyone's the server had applied before those of the first round.
  uint64_t earlier_atomics() const { return earlier_atomics_.value_or(0); }

  const fi_addr_t peer;

 private:
  /// From one cache line to a rendezvous, with small ones behind a large one.
  static constexpr std::array<size_t, 7> sizes{8, 1000, 3000, MiB + 1, 24, 70'000, 8};
  std::span<const uint8_t> payload(size_t index, size_t size) const;

  const Endpoint& endpoint_;
  std::array<Bytes, sizes.size()> echoes_;
  Bytes read_back_;
  std::array<uint64_t, 8> fetched_{};
  std::optional<uint64_t> earlier_atomics_;
  uint64_t rounds_ = 0;
};

/// One operation of each kind that cannot succeed without an answer, for a peer that will give none.
class DoomedWork {
 public:
  DoomedWork(const Endpoint& endpoint, fi_addr_t peer);
  /// Expects each to end exactly once, in an error that means a lost peer, within `bound` and the slack. With a
  /// bound below the timeout, the error must show that the timeout was not what ended it. Returns the first error.
  Completion expect_failure(Clock::duration bound) const;

 private:
  const Endpoint& endpoint_;
  Bytes buffer_ = Bytes(2 * MiB);
  size_t count_ = 0;
};

/// Posts a tagged send with the given flags, retrying -FI_EAGAIN.
void post_tagged(const Endpoint& endpoint, fi_addr_t peer, std::span<const uint8_t> bytes, uint64_t tag,
                 uint64_t flags = 0, void* context = nullptr);
/// The same for a receive, from anyone unless a peer is given.
void expect_tagged(const Endpoint& endpoint, std::span<uint8_t> bytes, uint64_t tag, fi_addr_t peer = FI_ADDR_UNSPEC);
/// Dozes until the queue's next entry, good or bad.
Completion doze_for_entry(const Queue& queue, Clock::duration limit = patience);

/// Options for an endpoint that is reached by host and port alone, and the way to reach it.
Options listening_on(const char* port);
fi_addr_t insert_service(const Endpoint& endpoint, const char* host, const char* port);

}  // namespace weft::test
