#include "core/completion/completion_queue.hpp"

#include <bit>

namespace weft::core {

void CompletionQueue::reserve(size_t count) {
  const std::lock_guard lock(lock_);
  if (const size_t needed = size() + reserved_ + count; needed > entries_.size()) {
    std::vector<Completion> larger(std::bit_ceil(needed));
    for (size_t index = 0; index < size(); ++index) {
      larger[index] = at(index);
    }
    entries_ = std::move(larger);
    head_ = 0;
    mask_ = entries_.size() - 1;
  }
  reserved_ += count;
}

void CompletionQueue::unreserve(size_t count) {
  const std::lock_guard lock(lock_);
  reserved_ -= count;
}

void CompletionQueue::introduce(const link::Address& stranger) {
  const std::lock_guard lock(lock_);
  strangers_.push_back(stranger);
}

std::optional<CompletionQueue::ErrorEntry> CompletionQueue::pop_error() {
  const std::lock_guard lock(lock_);
  for (size_t index = 0; index < size(); ++index) {
    if (!at(index).failure) {
      continue;
    }
    ErrorEntry error{at(index)};
    if (error.completion.failure.code == FI_EADDRNOTAVAIL && !strangers_.empty()) {
      error.stranger = strangers_.front();
      strangers_.erase(strangers_.begin());
    }
    if (error.completion.failure.code != FI_ENOMSG) {
      ++errors_read_;
    }
    for (; index > 0; --index) {
      at(index) = at(index - 1);
    }
    drop_front(1);
    return error;
  }
  return std::nullopt;
}

bool CompletionQueue::drop_errors_of_dead_peers() {
  const std::lock_guard lock(lock_);
  bool has_dropped = false;
  for (; size() != 0 && (at(0).failure.code == FI_ECONNRESET || at(0).failure.code == FI_ECONNREFUSED);
       has_dropped = true) {
    ++errors_read_;
    drop_front(1);
  }
  return has_dropped;
}

link::Failure CompletionQueue::pop_anonymous_error() {
  const std::lock_guard lock(lock_);
  const link::Failure failure = size() != 0 && at(0).context == nullptr ? at(0).failure : link::Failure();
  // These three errors stay in the queue: a missed peek, a truncated message and an unknown sender. The application
  // needs the other fields of their entries.
  if (!failure || failure.code == FI_ENOMSG || failure.code == FI_ETRUNC || failure.code == FI_EADDRNOTAVAIL) {
    return {};
  }
  ++errors_read_;
  drop_front(1);
  return failure;
}

bool CompletionQueue::has(size_t count) {
  const std::lock_guard lock(lock_);
  bool enough = size() >= count;
  for (size_t index = 0; !enough && index < size(); ++index) {
    enough = static_cast<bool>(at(index).failure);
  }
  return enough;
}

}  // namespace weft::core
