#include "core/completion/completion_sink.hpp"

#include "os/log.hpp"

namespace weft::core {
namespace {

// A busy context takes the queue's lock once for this many entries. A quiet one, of thousands, keeps fewer.
constexpr size_t batch_entries_max = 32;

}  // namespace

void CompletionSink::bind(std::shared_ptr<CompletionQueue> queue) {
  if (queue_) {
    queue_->unreserve(stock_);
  }
  queue_ = std::move(queue);
  stock_ = 0;
}

[[gnu::noinline]] void CompletionSink::restock() {
  if (queue_) {
    batch_ = std::min(2 * batch_, batch_entries_max);
    const size_t count = held_ + *posted_ - stock_ + batch_;
    queue_->reserve(count);
    stock_ += count;
  }
}

// For the few entries that nobody could plan for, such as those of lost injects.
[[gnu::noinline]] bool CompletionSink::make_up_for(int code) {
  try {
    restock();
    return true;
  } catch (const std::bad_alloc&) {
    os::warn("no memory for a completion; its error code was ", code);
    return false;
  }
}

}  // namespace weft::core
