#pragma once

#include <vector>

#include "core/regions.hpp"
#include "core/triggers.hpp"
#include "os/biased_lock.hpp"
#include "os/idler.hpp"

namespace weft::core {

class Worker;
class Domain;

/// The workers that calls on one queue or counter make progress. Its lock comes before any worker's.
class Crew {
 public:
  explicit Crew(Domain& domain) : domain_(domain) {}

  /// A worker may be added more than once, and is then removed as often.
  void add(Worker& worker);
  void remove(Worker& worker);

  /// Polls each worker once. True if anything happened.
  bool progress();
  /// After a progress() that left the caller with nothing: helps the domain's other workers, and yields, now and then.
  void idle();
  /// Has the service look after the workers, because the caller is going to sleep.
  void hand_over();

 private:
  friend class Domain;
  struct Member {
    Worker* worker;
    int count;
    uint64_t polls_seen = 0;
  };

  os::BiasedLock lock_;
  std::vector<Member> members_;
  Domain& domain_;
  os::Idler idler_;
  int idles_until_helping_ = 0;
};

/// What a domain's workers have in common. None of it is on the path of a message.
class Domain {
 public:
  void add(Worker& worker, bool is_target);
  void remove(Worker& worker);

  /// Once this returns, no peer touches the region.
  void close_region(const Region& region);
  /// Whether the service looks after every worker that is not being polled.
  bool is_attended() const { return attended_.load(); }
  void attend();

  /// The workers that serve peers' reads and writes, for a counter that is bound to a region.
  Crew& targets() { return targets_; }

  RegionTable regions;
  Triggers triggers;

 private:
  friend class Crew;
  /// Polls one worker outside `own` if nobody else does. Returns how many empty polls to wait before the next call.
  int help_another(const Crew& own);

  Crew everyone_{*this};
  Crew targets_{*this};
  std::atomic<size_t> worker_count_ = 0;
  size_t next_to_help_ = 0;
  std::atomic<bool> attended_ = false;
};

}  // namespace weft::core
