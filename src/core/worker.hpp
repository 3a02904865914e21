#pragma once

#include <memory>

#include "core/channel/operation.hpp"
#include "core/channel/reply_queue.hpp"
#include "core/message/incoming_message.hpp"
#include "link/progress/async_progress.hpp"

namespace weft::core {

/// A lock, and the progress loop over the links of the contexts that it guards. Each connectionless context has a
/// worker to itself, and connected ones share them.
class Worker final : private link::AsyncProgress::Client {
 public:
  /// Free lists of objects, which all contexts of this worker reuse.
  struct Spares {
    Pool<Operation> operations;
    Pool<IncomingMessage> messages;
    Pool<Reply> replies;
  };

  /// `lock` becomes the worker's lock. All workers of one shared receive context are given the same one.
  static std::shared_ptr<Worker> make(const std::shared_ptr<link::Service>& service, const link::Options& options,
                                      RegionTable& regions, std::shared_ptr<os::BiasedLock> lock);
  ~Worker();

  // These take the lock.
  /// Does what can be done now, unless another thread is at it. True if anything happened.
  bool progress();
  /// The application is going to sleep, so from now on the service makes progress whenever nobody else does.
  void hand_over();
  void forget(const Region& region);

  /// Whether it was made before a fork, by another process. Its lock must then not be taken.
  bool is_inherited() const { return generation_ != os::Descriptor::generation(); }
  /// Counts the application's polls, for other threads to see.
  uint64_t polls() const { return polls_.load(std::memory_order_relaxed); }
  const std::shared_ptr<os::BiasedLock>& lock() const { return lock_; }

  // These are for its contexts, under the lock.
  bool poll();
  /// Whether poll() would do nothing now but poll the scheduler's active links. If so, this counts as a poll.
  bool try_skip_to_active() {
    count_poll();
    return !async_progress_.wants_answer() && !has_pending_work() && scheduler_.try_skip_to_active();
  }
  /// The caller then polls those itself. If it has used poll_link() for any, it is_in_poll() and has to finish_poll().
  bool poll_link(link::Link& link) {
    busy_.in_progress = true;
    return link::PollScheduler::poll_active(link);
  }
  bool is_in_poll() const { return busy_.in_progress; }
  bool finish_poll();
  link::PollScheduler& scheduler() { return scheduler_; }
  link::AsyncProgress& async_progress() { return async_progress_; }
  BusyChannels& busy_channels() { return busy_; }
  RegionCache& regions() { return regions_; }
  Spares& spares() { return spares_; }

 private:
  Worker(link::Service& service, const link::Options& options, RegionTable& regions,
         std::shared_ptr<os::BiasedLock> lock);
  bool turn() override;
  bool begin_turn();
  bool finish_turn();
  bool has_pending_work() const override { return !busy_.empty(); }
  bool has_regions() override { return !regions_.table().is_empty(); }
  void count_poll() { polls_.store(polls() + 1, std::memory_order_relaxed); }

  std::shared_ptr<os::BiasedLock> lock_;
  uint32_t generation_ = os::Descriptor::generation();
  bool was_handed_over_ = false;
  std::atomic<uint64_t> polls_ = 0;
  link::Options options_;
  link::AsyncProgress async_progress_;
  link::PollScheduler scheduler_;
  BusyChannels busy_{async_progress_};
  RegionCache regions_;
  Spares spares_;
};

}  // namespace weft::core
