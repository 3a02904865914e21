#include "link/self/self_link.hpp"

#include "link/poll_scheduler.hpp"

namespace weft::link {
namespace {

// These bound a batch, and with it the memory and the time of one poll.
constexpr size_t batch_bytes_max = size_t{64} << 10;
constexpr size_t lent_bytes_max = size_t{4} << 20;
constexpr size_t borrow_bytes = 4096;

}  // namespace

SelfLink::SelfLink(PollScheduler& scheduler, Receiver& receiver)
    : Link(scheduler, receiver, Path::self, borrow_bytes) {}

Room SelfLink::reserve(size_t bytes, uintptr_t /*origin*/) {
  if (writing_.written >= batch_bytes_max || writing_.lent_bytes >= lent_bytes_max) {
    return {};
  }
  const size_t size = std::min(bytes, batch_bytes_max);
  const size_t start = writing_.written + sizeof(Record);
  try {
    writing_.bytes.resize(std::max(writing_.bytes.size(), start + size));
  } catch (const std::bad_alloc&) {
    return {};
  }
  return Room(writing_.bytes).subspan(start, size);
}

void SelfLink::commit(size_t bytes, Commit how) { commit_lending(bytes, {}, how); }

size_t SelfLink::commit_lending(size_t bytes, Bytes body, Commit /*how*/) {
  const Record record{bytes, body.first(std::min(body.size(), lent_bytes_max))};
  std::memcpy(&writing_.bytes[writing_.written], &record, sizeof record);
  writing_.written += sizeof record + bytes;
  writing_.lent_bytes += record.body.size();
  scheduler_.activate(*this);
  scheduler_.keep_warm(*this);
  return record.body.size();
}

// Delivering a frame lends nothing more, so each batch needs one poll.
bool SelfLink::return_loans() {
  poll();
  poll();
  return writing_.lent_bytes == 0 && delivering_.lent_bytes == 0;
}

bool SelfLink::poll() {
  if (delivering_.written == 0) {
    if (writing_.written == 0) {
      return false;
    }
    std::swap(writing_, delivering_);
  }
  Batch& batch = delivering_;
  while (batch.delivered < batch.written && state_ == State::open) {
    Record record{};
    std::memcpy(&record, &batch.bytes[batch.delivered], sizeof record);
    const Bytes frame = Bytes(batch.bytes).subspan(batch.delivered + sizeof record, record.frame_bytes);
    if (!receiver_.on_frame(frame, record.body.size())) {
      return false;
    }
    if (!record.body.empty() && state_ == State::open) {
      receiver_.body().absorb(record.body);
    }
    batch.delivered += sizeof record + record.frame_bytes;
  }
  if (batch.delivered == batch.written) {
    batch.written = batch.delivered = batch.lent_bytes = 0;
  }
  return true;
}

}  // namespace weft::link
