#include "link/tcp/send_queue.hpp"

#include <bit>
#include <cassert>
#include <new>

#include "os/memory_access.hpp"

namespace weft::link::tcp {
namespace {

constexpr size_t idle_capacity_bytes = 1024;

// A full ring would overwrite its oldest item.
template <typename T>
void make_room(boost::circular_buffer<T>& ring) {
  if (ring.full()) [[unlikely]] {
    ring.set_capacity(std::max<size_t>(4, 2 * ring.size()));
  }
}

}  // namespace

std::byte* SendQueue::reserve(size_t bytes) {
  try {
    make_room(loans_);
    make_room(marks_);
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
  // With the live bytes at most a quarter of the space, moving them adds at most a third to the copying.
  if (tail_ + bytes > capacity_ &&
      !relocate(std::max({capacity_, idle_capacity_bytes, std::bit_ceil(4 * copied_bytes() + bytes)}))) {
    return nullptr;
  }
  return copies_.get() + tail_;
}

bool SendQueue::relocate(size_t capacity) {
  std::unique_ptr<std::byte[]> fresh(capacity != capacity_ ? new (std::nothrow) std::byte[capacity] : nullptr);
  if (capacity != capacity_ && !fresh) {
    return false;
  }
  if (copied_bytes() != 0) {
    std::memmove(fresh ? fresh.get() : copies_.get(), copies_.get() + head_, copied_bytes());
  }
  if (fresh) {
    copies_ = std::move(fresh);
  }
  capacity_ = capacity;
  tail_ -= head_;
  head_ = 0;
  return true;
}

void SendQueue::append(size_t bytes) {
  tail_ += bytes;
  assert(tail_ <= capacity_);
  end_ += bytes;
}

void SendQueue::lend(Bytes bytes) {
  loans_.push_back(Loan{end_, bytes});
  end_ += bytes.size();
}

bool SendQueue::copy_loans() {
  for (Loan& loan : loans_) {
    if (!loan.copy) {
      loan.copy.reset(new (std::nothrow) std::byte[loan.bytes.size()]());
      if (!loan.copy) {
        return false;
      }
      // An application may unmap a region just before it closes that, once it knows that the peer has the bytes.
      if (os::is_accessible(loan.bytes.data(), loan.bytes.size(), false)) {
        std::memcpy(loan.copy.get(), loan.bytes.data(), loan.bytes.size());
      } else {
        lost_end_ = loan.position + loan.bytes.size();
      }
      loan.bytes = {loan.copy.get(), loan.bytes.size()};
    }
  }
  return true;
}

size_t SendQueue::gather(uint64_t from, uint64_t to, std::span<iovec> parts) const {
  size_t count = 0;
  uint64_t position = acknowledged_;
  const auto offer = [&](Bytes run) {
    const uint64_t first = std::max(position, from);
    if (const uint64_t last = std::min(position + run.size(), to); first < last && count < parts.size()) {
      parts[count++] = {const_cast<std::byte*>(run.data()) + (first - position), last - first};
    }
    position += run.size();
  };
  Bytes copies(copies_.get() + head_, copied_bytes());
  for (const Loan& loan : loans_) {
    const size_t before = loan.position - position;
    offer(copies.first(before));
    copies = copies.subspan(before);
    offer(loan.bytes);
  }
  offer(copies);
  return count;
}

bool SendQueue::acknowledge(uint64_t position) {
  if (position < acknowledged_ || position > written_) {
    return false;
  }
  size_t copied = position - acknowledged_;
  while (!loans_.empty() && loans_.front().position < position) {
    Loan& loan = loans_.front();
    const size_t returned = std::min<size_t>(position - loan.position, loan.bytes.size());
    loan.position += returned;
    loan.bytes = loan.bytes.subspan(returned);
    copied -= returned;
    if (loan.bytes.empty()) {
      loans_.pop_front();
    }
  }
  const auto is_passed = [&](const Mark& mark) { return mark.position <= position; };
  marks_.erase_begin(
      static_cast<size_t>(std::partition_point(marks_.begin(), marks_.end(), is_passed) - marks_.begin()));
  head_ += copied;
  acknowledged_ = position;
  if (head_ == tail_) {
    head_ = tail_ = 0;
  }
  return true;
}

void SendQueue::shrink() {
  if (capacity_ > idle_capacity_bytes && copied_bytes() <= idle_capacity_bytes / 4) {
    relocate(idle_capacity_bytes);
  }
  if (marks_.empty()) {
    marks_.set_capacity(0);
  }
}

Unconfirmed SendQueue::marks_past(uint64_t position) const {
  Unconfirmed past;
  for (const Mark& mark : marks_) {
    past.add(mark.position > position ? mark.stake : Stake::none);
  }
  return past;
}

}  // namespace weft::link::tcp
