#include "core/outlet.hpp"

#include "os/log.hpp"

namespace weft::core {
namespace {

constexpr size_t batch_entries = 32;

}  // namespace

void Outlet::bind(std::shared_ptr<CompletionQueue> queue) {
  if (queue_) {
    queue_->unreserve(stock_);
  }
  queue_ = std::move(queue);
  stock_ = 0;
}

[[gnu::noinline]] void Outlet::restock() {
  if (queue_) {
    const size_t count = held_ + *posted_ - stock_ + batch_entries;
    queue_->reserve(count);
    stock_ += count;
  }
}

// For the few entries that nobody could plan for, such as those of lost injects.
[[gnu::noinline]] bool Outlet::make_up_for(int code) {
  try {
    restock();
    return true;
  } catch (const std::bad_alloc&) {
    os::warn("no memory for a completion; its error code was ", code);
    return false;
  }
}

}  // namespace weft::core
