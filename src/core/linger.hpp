#pragma once

#include <optional>

#include "core/peer.hpp"

namespace weft::core {

/// The wait of a context that is closing, or shutting its connection down, until its peers have what they are owed.
/// The service makes the progress meanwhile. It is used under the worker's lock.
class Linger {
 public:
  /// Without a `limit` on the whole wait, it ends only when nothing has moved for 15 minutes.
  Linger(link::SessionTable& sessions, Completions& completions, std::optional<os::Duration> limit);

  /// Whether to go on waiting. After 5 s it prints which peer the wait is for.
  bool goes_on();
  /// Gives up on the rest. If completed sends were lost and the application has not heard so, it tells the user and
  /// returns the cause.
  link::Failure conclude();

 private:
  /// What keeps the context from leaving.
  struct Debt {
    enum class Kind {
      none,
      farewells,  ///< Peers have yet to hear that it leaves.
      frames,     ///< Peers have yet to take sends or answers.
    };

    Kind kind = Kind::none;
    uint64_t delivered = 0;  ///< Changes whenever one of those peers takes something.
    size_t peers = 0;
    const Peer* first = nullptr;
  };

  bool awaits_writer(os::Time now);
  Debt debt() const;
  os::Text excuse() const;

  link::SessionTable& sessions_;
  Completions& completions_;
  std::optional<os::Duration> limit_;
  os::Time began_;
  os::Time moved_ = began_;
  Debt::Kind kind_ = Debt::Kind::none;
  uint64_t delivered_ = 0;
  bool has_told_ = false;
  bool has_run_out_ = false;
};

}  // namespace weft::core
