#pragma once

#include <optional>
#include <vector>

#include "ompi/osc/window.hpp"

namespace weft::ompi {

/// The synchronization of one window. A fence is a barrier, post and complete are empty messages, and a lock is a word
/// at its target. A call that MPI forbids at that point throws MPI_ERR_RMA_SYNC.
class Epochs {
 public:
  explicit Epochs(Window& window) : window_(window), peers_(window.size()) {}

  /// The target for an operation. Its first use waits for its post, or under MPI_Win_lock_all takes its lock.
  Target& access(int rank) {
    if (const Hold hold = peers_[static_cast<size_t>(rank)].hold.load(); hold == Hold::unposted) [[unlikely]] {
      await_post(rank);
    } else if (hold == Hold::none && !is_fenced_) [[unlikely]] {
      lock_late(rank);
    }
    return window_.target(rank);
  }

  void fence(int assertions);

  void start(ompi_group_t* group, int assertions);
  void complete();
  void post(ompi_group_t* group, int assertions);
  void wait();
  bool test();

  void lock(int rank, bool is_exclusive, int assertions);
  void unlock(int rank);
  void lock_all(int assertions);
  void unlock_all();
  /// `is_local` waits only for the origin's buffers.
  void flush(int rank, bool is_local);
  void flush_all(bool is_local);

  /// Collective: nobody accesses the window after this.
  void close();

 private:
  /// What lets this rank access a target.
  enum class Hold : uint8_t { none, unposted, started, shared, exclusive, unchecked };
  struct Peer {
    std::atomic<Hold> hold = Hold::none;
    std::mutex locking;  ///< Held by the thread that is taking the lock.
  };

  void await_post(int rank);
  void lock_late(int rank);
  void acquire(int rank, Hold hold);
  void release(int rank);
  void wait_for_all(bool is_local);
  std::vector<int> ranks_of(ompi_group_t* group) const;
  void signal(int rank, int tag) const;
  void await_signal(int rank, int tag) const;

  Window& window_;
  std::vector<Peer> peers_;
  std::atomic<bool> is_fenced_ = false;
  std::atomic<int> lock_count_ = 0;
  std::atomic<Hold> hold_of_all_ = Hold::none;
  std::optional<std::vector<int>> started_;  ///< The targets of MPI_Win_start.
  std::optional<std::vector<int>> posted_;   ///< The origins of MPI_Win_post that have yet to complete.
};

}  // namespace weft::ompi
