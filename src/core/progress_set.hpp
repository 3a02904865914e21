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
  /// The same, but if the set has just one worker, as most do, then `progress_one` polls that.
  template <typename ProgressOne>
  bool progress(ProgressOne progress_one) {
    if (!lock_.try_lock()) [[unlikely]] {
      return false;
    }
    const std::lock_guard lock(lock_, std::adopt_lock);
    const bool worked = only_worker_ != nullptr ? progress_one(*only_worker_) : progress_each();
    if (worked) {
      idler_.on_work();
    }
    return worked;
  }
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
  size_t count_members();
  bool progress_each();
  bool contains(const Worker& worker) const;

  os::BiasedLock lock_;
  Worker* only_worker_ = nullptr;  ///< Null unless there is one member.
  std::vector<Member> members_;
  Domain& domain_;
  os::Idler idler_;
  int idles_until_helping_ = 0;
};

}  // namespace weft::core
