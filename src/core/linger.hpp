#pragma once

#include <cstdint>
#include <optional>

#include "os/clock.hpp"
#include "os/text.hpp"

namespace weft::core {

/// What keeps a worker from leaving.
struct Debt {
  enum class Kind {
    none,
    farewells,  ///< Peers have yet to hear that it leaves.
    frames,     ///< Peers have yet to take sends or answers.
  };

  Kind kind = Kind::none;
  uint64_t delivered = 0;  ///< Changes whenever one of those peers takes something.
  size_t peers = 0;
  os::Text first_peer;
};

/// Decides for how long a worker that is closing, or shutting its connection down, waits for its peers.
class Linger {
 public:
  /// Without a `limit` on the whole wait, it ends only when nothing has moved for 15 minutes.
  Linger(os::Time now, std::optional<os::Duration> limit) : began_(now), moved_(now), limit_(limit) {}

  /// Whether to go on waiting. Once that takes long, it tells the user for whom.
  bool goes_on(os::Time now, const Debt& debt);
  /// Why a peer that is still owed something is given up.
  os::Text excuse() const;

 private:
  os::Time began_;
  os::Time moved_;
  std::optional<os::Duration> limit_;
  Debt::Kind kind_ = Debt::Kind::none;
  uint64_t delivered_ = 0;
  bool has_told_ = false;
  bool has_run_out_ = false;
};

}  // namespace weft::core
