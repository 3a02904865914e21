#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "os/clock.hpp"

namespace weft::cli::bench {

inline constexpr uint64_t max_size = uint64_t{1} << 30;
inline constexpr uint32_t max_senders = 64;
inline constexpr uint32_t max_bystanders = 1000;
inline constexpr double max_seconds = 3600;

enum class Workload : uint8_t { latency, rate, bandwidth, put, get, fetch_add, matching, threads };
enum class Path : uint8_t { local, network };

/// What moves the bytes: a libfabric provider, or one of the bare mechanisms that bound it.
enum class Mechanism : uint8_t { provider, shared_lines, copy_by_one, copy_by_both, socket };

struct Conditions {
  uint32_t senders = 1;
  uint32_t quiet_peers = 0;
  uint32_t idle_peers = 0;
  bool rewrite = false;
  bool no_cross_memory = false;
  bool auto_progress = false;
  bool thread_safe = false;

  bool operator==(const Conditions&) const = default;
};

/// One short run of one contender. It crosses to the listening host as it is, so it holds no pointer.
struct Trial {
  Workload workload = Workload::latency;
  Path path = Path::local;
  Mechanism mechanism = Mechanism::provider;
  std::array<char, 64> provider{};
  uint64_t size = 0;
  Conditions conditions;
  double duration_seconds = 0;
  /// Traffic before the usual warm-up, for a provider that adapts to the network.
  double settling_seconds = 0;

  /// Rank 0 leads and keeps the time, and the senders follow it. Then come the holders of quiet and idle endpoints.
  uint32_t active_ranks() const { return 1 + conditions.senders; }
  uint32_t ranks() const { return active_ranks() + (conditions.quiet_peers > 0) + (conditions.idle_peers > 0); }
  bool holds_idle_peers(uint32_t rank) const { return conditions.idle_peers > 0 && rank == ranks() - 1; }
  bool on_far_node(uint32_t rank) const { return path == Path::network ? rank > 0 : holds_idle_peers(rank); }
};

using os::Clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// A timed stretch of work.
struct Sample {
  double seconds = 0;
  uint64_t operations = 0;
};

enum class Status : uint8_t { ok, refused, failed, wrong_data, crashed, timed_out };

/// Ends a trial without a sample.
class Failure : public std::runtime_error {
 public:
  Failure(Status status, const std::string& cause) : std::runtime_error(cause), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

}  // namespace weft::cli::bench
