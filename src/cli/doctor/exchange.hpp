#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/doctor/fabric.hpp"
#include "cli/doctor/patience.hpp"

namespace weft::cli::doctor {

/// The ranks that `rank` calls. The first working rank of each node calls those of all other nodes, and every rank
/// calls its next few neighbours on its own node.
std::vector<int> choose_peers(std::span<const Card> cards, int rank);

/// The endpoint that other ranks call, opened with the user's own settings.
class Answerer {
 public:
  /// Throws FabricError. It must be this process's first endpoint.
  explicit Answerer(Seconds timeout);

  Endpoint& endpoint() { return endpoint_; }
  const Card& card() const { return card_; }

 private:
  Endpoint endpoint_;
  Card card_;
};

/// Reads a little and then a lot of each peer's memory, and answers their calls meanwhile. It takes at most
/// `calling_timeouts` times the timeout. Each exchange's `to` is the peer's place in `peers`.
std::vector<Exchange> call_peers(std::span<const Card> peers, Answerer& answerer, Seconds timeout);

inline constexpr int calling_timeouts = 5;

}  // namespace weft::cli::doctor
