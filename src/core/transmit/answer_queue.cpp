#include "core/transmit/answer_queue.hpp"

#include "core/rma/initiator.hpp"

namespace weft::core {

[[gnu::flatten]] bool AnswerQueue::on_answer(const wire::Header& header, Bytes bytes, size_t body_bytes) {
  // An answer that came while the link still held the operation's buffer would let the application free it too soon.
  const auto is_answerable = [&] {
    return size_ != 0 && (front().lent_until == 0 || channel_.link()->has_returned(front().lent_until));
  };
  for (uint32_t count = 0; count < header.count; ++count) {
    if (!is_answerable() || front().has_result()) {
      return false;
    }
    end_front({});
  }
  if (header.kind == wire::Kind::acknowledge) {
    return true;
  }
  if (!is_answerable()) {
    return false;
  }
  if (header.kind == wire::Kind::refuse) {
    refuse_front(static_cast<wire::AccessError>(header.detail));
    return true;
  }
  if (!front().has_result() || bytes.size() + body_bytes > front().size - front().answered) {
    return false;
  }
  if ((header.flags & wire::offered) != 0) [[unlikely]] {
    const bool was_offered = front().offer.has_value();
    if (was_offered) {
      end_front({});
    }
    return was_offered;
  }
  if (const Room to = room(); bytes.size() > to.size() || body_bytes != 0) [[unlikely]] {
    channel_.feed(*this, bytes, bytes.size() + body_bytes);
  } else {
    link::copy_bytes(to.data(), bytes.data(), bytes.size());
    advance(bytes.size());
  }
  return true;
}

void AnswerQueue::advance(size_t bytes) {
  if ((front().answered += bytes) == front().size) {
    end_front({});
  }
}

void AnswerQueue::end_front(link::Failure failure) {
  leave(front());
  operations_.end(front(), failure);
}

void AnswerQueue::leave(Operation& operation) {
  assert(size_ != 0);
  --size_;
  if (operation.size > wire::inject_bytes_max) [[unlikely]] {
    slow_count_ -= is_slow(operation) ? 1 : 0;
    end_bulk(operation);
  }
}

[[gnu::noinline]] void AnswerQueue::end_bulk(Operation& operation) {
  link::Bulk* const bulk = channel_.link() != nullptr ? channel_.link()->bulk() : nullptr;
  if (bulk != nullptr && operation.offer) {
    bulk->retire(*operation.offer);
  }
  if (bulk != nullptr && operation.is_timed) {
    bulk->end_access();
  }
  operation.offer.reset();
}

Operation& AnswerQueue::take_offered_write() {
  Operation& operation = waiting_.back();
  leave(operation);
  waiting_.pop_back();
  return operation;
}

void AnswerQueue::revoke_offers(Request::Kind kind) {
  for (const Operation& operation : waiting_) {
    if (operation.offer && operation.kind == kind) {
      channel_.link()->bulk()->revoke(*operation.offer);
    }
  }
}

// Only so many different sentences are kept, and those of a long run of errors must last until they are read. So when
// many entries are waiting, the sentence leaves out what differs between them.
[[gnu::noinline]] void AnswerQueue::refuse_front(wire::AccessError error) {
  constexpr size_t detailed_entries_max = 64;
  const auto& queue = operations_.completions().sends().queue();
  const bool is_detailed = !queue || queue->size() < detailed_entries_max;
  os::Text what(channel_.name(), " refused ", is_detailed ? os::Text(front().size, " bytes") : os::Text("an access"));
  if (is_detailed && front().segment_count == 1) {
    what << " at address 0x" << os::Hex{front().segments[0].address};
  }
  end_front(failure_of(error, what));
}

}  // namespace weft::core
