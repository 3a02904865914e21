#pragma once

#include <rdma/fabric.h>

#include <atomic>
#include <cassert>
#include <memory>
#include <optional>
#include <vector>

#include "link/address.hpp"
#include "link/failure.hpp"
#include "os/alarm.hpp"
#include "os/biased_lock.hpp"

namespace weft::core {

/// It starts as fi_cq_tagged_entry does, and each smaller format is a prefix of that.
struct Completion {
  void* context = nullptr;
  uint64_t flags = 0;
  size_t size = 0;
  void* buffer = nullptr;
  uint64_t data = 0;
  uint64_t tag = 0;
  fi_addr_t source = FI_ADDR_NOTAVAIL;
  size_t overflow = 0;
  link::Failure failure;
};

/// Completions and errors, in one order. It never overruns: room is reserved before an operation is accepted.
class CompletionQueue {
 public:
  struct ErrorEntry {
    Completion completion;
    std::optional<link::Address> stranger;  ///< For FI_SOURCE_ERR.
  };

  explicit CompletionQueue(std::shared_ptr<os::Alarm> alarm) : alarm_(std::move(alarm)) {}

  /// Throws if there is no memory for that many more entries.
  void reserve(size_t count);
  void unreserve(size_t count);

  /// Uses up one reservation.
  [[gnu::always_inline]] void push(const Completion& completion) {
    const std::lock_guard lock(lock_);
    append(completion);
    alarm_->ring();
  }
  /// The same if it takes no call: this thread has the lock's bias, and nobody has to be woken.
  [[gnu::always_inline]] bool try_push(const Completion& completion) {
    if (!lock_.enter_biased()) [[unlikely]] {
      return false;
    }
    const bool is_quiet = !alarm_->is_armed();
    if (is_quiet) [[likely]] {
      append(completion);
    }
    lock_.leave_biased();
    return is_quiet;
  }
  /// Comes before the push of an FI_EADDRNOTAVAIL entry.
  void introduce(const link::Address& stranger);

  /// Calls `visit` with up to `count` entries, stopping at an error. Returns how many, -FI_EAVAIL or -FI_EAGAIN.
  template <typename Visit>
  ssize_t pop(size_t count, Visit visit) {
    const std::lock_guard lock(lock_);
    const size_t size = size_.load(std::memory_order_relaxed);
    const size_t most = std::min(count, size);
    const Completion* const entries = entries_.data();
    size_t taken = 0;
    for (size_t index = head_, mask = mask_; taken < most && !entries[index & mask].failure; ++index) {
      visit(entries[index & mask], taken++);
    }
    if (taken == 0) {
      return size == 0 ? -FI_EAGAIN : at(0).failure ? -FI_EAVAIL : 0;
    }
    drop_front(taken);
    return static_cast<ssize_t>(taken);
  }
  /// Offers `take` each entry in turn, errors too, until it returns false. Returns how many it took.
  template <typename Take>
  size_t pop_while(Take take) {
    const std::lock_guard lock(lock_);
    const size_t size = size_.load(std::memory_order_relaxed);
    const Completion* const entries = entries_.data();
    size_t taken = 0;
    for (const size_t head = head_, mask = mask_; taken < size && take(entries[(head + taken) & mask]);) {
      ++taken;
    }
    drop_front(taken);
    return taken;
  }
  std::optional<ErrorEntry> pop_error();
  /// Takes the first entry if it is an error without a context.
  link::Failure pop_anonymous_error();
  /// Drops the errors at the front that tell of a peer's death. True if there were any.
  bool drop_errors_of_dead_peers();
  /// How many errors the application has taken, peeks that missed aside.
  uint64_t errors_read() const { return errors_read_.load(std::memory_order_relaxed); }

  /// A hint, unless it is read under the lock, as has() does.
  size_t size() const { return size_.load(std::memory_order_relaxed); }
  /// Whether there are that many entries, or an error.
  bool has(size_t count);
  bool has_sleeper() const { return alarm_->has_sleeper(); }
  void ring() {
    const std::lock_guard lock(lock_);
    alarm_->ring();
  }

 private:
  Completion& at(size_t index) { return entries_[(head_ + index) & mask_]; }
  [[gnu::always_inline]] void append(const Completion& completion) {
    const size_t size = size_.load(std::memory_order_relaxed);
    assert(reserved_ != 0 && size < entries_.size());
    // Member by member, so that the compiler can keep a completion in registers on its way here.
    Completion& entry = entries_[(head_ + size) & mask_];
    entry.context = completion.context;
    entry.flags = completion.flags;
    entry.size = completion.size;
    entry.buffer = completion.buffer;
    entry.data = completion.data;
    entry.tag = completion.tag;
    entry.source = completion.source;
    entry.overflow = completion.overflow;
    entry.failure = completion.failure;
    size_.store(size + 1, std::memory_order_relaxed);
    --reserved_;
  }
  void drop_front(size_t count) {
    const size_t size = size_.load(std::memory_order_relaxed) - count;
    head_ = size == 0 ? 0 : head_ + count;  // A queue that keeps up stays within the same few cache lines.
    size_.store(size, std::memory_order_relaxed);
  }

  std::atomic<size_t> size_ = 0;
  size_t head_ = 0;
  size_t mask_ = 0;
  size_t reserved_ = 0;
  std::vector<Completion> entries_;
  std::shared_ptr<os::Alarm> alarm_;
  os::BiasedLock lock_;
  std::vector<link::Address> strangers_;
  std::atomic<uint64_t> errors_read_ = 0;
};

}  // namespace weft::core
