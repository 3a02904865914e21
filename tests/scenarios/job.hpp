#pragma once

#include <vector>

#include "scenarios/traffic.hpp"

namespace weft::test {

/// One process of a job, with what a launcher would give it.
class Rank {
 public:
  Rank(const Channel& launcher, size_t position, size_t count) : index(position), size(count), launcher_(launcher) {}

  /// Every rank's contribution, joined in the order of the ranks. Unless `polling`, the wait makes no
  /// libfabric call.
  std::string gather(const std::string& contribution, bool polling = false) const;
  void barrier() const { gather(""); }
  /// Inserts every rank's address, so that a rank's index is its fi_addr_t.
  void meet(const Endpoint& endpoint) const;

  const size_t index;
  const size_t size;

 private:
  const Channel& launcher_;
};

/// Runs `body` in a process on each of `nodes`, where "" is this one, and waits for them all.
void run_job(const std::vector<std::string>& nodes, const std::function<void(const Rank&)>& body);

/// Inserts addresses of one size that lie end to end.
void insert_all(fid_av* av, const std::string& addresses, size_t count);

/// Each rank sends a small and a large message to each other, and checks what it gets.
void all_to_all(const Rank& rank, const Endpoint& endpoint, size_t large_size = 300 * KiB);
/// The same on an endpoint that lives no longer.
void all_to_all(const Rank& rank);

}  // namespace weft::test
