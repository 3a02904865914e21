#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/inspect/snapshot.hpp"

namespace weft::cli::inspect {

struct Wait {
  enum class Kind : uint8_t { receive, send, one_sided };
  static constexpr int any_rank = -1;
  static constexpr int unknown_rank = -2;

  Kind kind = Kind::receive;
  int peer = unknown_rank;
  std::optional<uint32_t> tag;  ///< As the MPI gives it to weft. None for any.
};

struct Rank {
  enum class State : uint8_t {
    stopped,
    ended,
    unreachable,
    away,       ///< It has not polled for a while.
    waiting,    ///< It polls, and no message has come or gone between two looks.
    accessing,  ///< The same, but one-sided operations have.
    moving,
  };

  State state = State::unreachable;
  std::string host;  ///< Or an IP address.
  uint64_t away_seconds = 0;
  std::vector<Wait> waits;
};

/// A rank whose counts stay the same for this long is taken to wait.
inline constexpr std::chrono::milliseconds time_between_looks{500};

/// What the ranks of one job are doing.
struct Job {
  /// Two looks at the job, a moment apart. Each has the "peer" lines of censuses. Anything may be in those.
  static Job of(std::span<const Record> first, std::span<const Record> second);

  std::string command;  ///< These three are of one rank on this node.
  pid_t pid = 0;
  uid_t user = 0;
  size_t size = 0;  ///< It is more than there are `ranks` if some could not be asked.
  std::map<int, Rank> ranks;
  /// Peers that did not answer, and whose ranks nobody knows.
  std::vector<Rank> nameless;
};

/// What holds the job up, in sentences: the cycles and stragglers first. Their number and length are bounded.
std::vector<std::string> explain_waits(const Job& job);

}  // namespace weft::cli::inspect
