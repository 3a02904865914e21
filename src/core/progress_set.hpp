#pragma once

#include <vector>

#include "os/biased_lock.hpp"
#include "os/idler.hpp"

namespace weft::core {

class Worker;
class Domain;

/// The workers that calls on one queue or counter make progress. Its lock comes before any worker's.
class ProgressSet {
 public:
  explicit ProgressSet(Domain& domain) : domain_(domain) {}

  /// A worker may be added more than once, and is then removed as often. Both return how many there are.
  size_t add(Worker& worker);
  size_t remove(Worker& worker);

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

  // Under the lock.
  size_t add_locked(Worker& worker);
  bool contains(const Worker& worker) const;

  os::BiasedLock lock_;
  std::vector<Member> members_;
  Domain& domain_;
  os::Idler idler_;
  int idles_until_helping_ = 0;
};

}  // namespace weft::core
