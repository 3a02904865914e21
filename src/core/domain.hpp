#pragma once

#include "core/completion/triggers.hpp"
#include "core/progress_set.hpp"
#include "core/protocol/config.hpp"
#include "core/worker.hpp"

namespace weft::core {

/// What a domain's workers have in common. None of it is on the path of a message.
class Domain {
 public:
  /// A context calls add() when it starts, and remove() when it stops. A shared worker is counted for each.
  void add(Worker& worker, bool is_target);
  void remove(Worker& worker, bool is_target);
  /// Returns a worker for a connected context. Such contexts share workers, so that each costs little more than a peer.
  /// `affinity` is the context's receive queue, or null if it has none. `lock` is the lock of its shared receive
  /// context, which the worker must use too, or null if it has none.
  std::shared_ptr<Worker> connected_worker(const std::shared_ptr<link::Service>& service, const Config& config,
                                           const void* affinity, std::shared_ptr<os::BiasedLock> lock);

  /// Once this returns, no peer touches the region.
  void close_region(const Region& region);
  /// Whether the service looks after every worker that is not being polled.
  bool is_attended() const { return attended_.load(); }
  void attend();

  /// The workers that serve peers' reads and writes, for a counter that is bound to a region.
  ProgressSet& targets() { return targets_; }

  RegionTable regions;
  Triggers triggers;

 private:
  friend class ProgressSet;
  /// What contexts must agree on to share a worker.
  struct Needs {
    link::Digest auth;
    bool cross_memory;
    const os::BiasedLock* lock;  ///< That of their shared receives, or null.
    uint32_t generation;         ///< A forked child cannot use its parent's workers.

    bool operator==(const Needs&) const = default;
  };
  struct SharedWorker {
    std::weak_ptr<Worker> worker;
    const void* affinity;
    Needs needs;
  };

  /// Polls one worker outside `own` if nobody else does. Returns how many empty polls to wait before the next call.
  int help_another(const ProgressSet& own);

  ProgressSet everyone_{*this};
  ProgressSet targets_{*this};
  std::atomic<size_t> worker_count_ = 0;
  size_t next_to_help_ = 0;
  std::atomic<bool> attended_ = false;
  std::vector<SharedWorker> shared_workers_;  ///< Belongs to the service's mutex.
};

}  // namespace weft::core
