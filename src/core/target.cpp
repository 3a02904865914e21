#include "core/target.hpp"

#include <bit>

#include "core/atomics.hpp"
#include "core/worker.hpp"

namespace weft::core {

using wire::Refusal;
using Event = Worker::Event;

Target::Target(Peer& peer) : peer_(peer), worker_(peer.worker()) {}

Refusal Target::check(uint64_t access) {
  return worker_.is_closing() ? Refusal::no_such_key : reach_.check(worker_.regions(), access, worker_.config().auth);
}

[[gnu::flatten]] bool Target::on_access(Bytes frame, size_t body_bytes) {
  if (!wire::take(frame, request_) || !reach_.parse(frame, request_.header.detail)) {
    return false;
  }
  worker_.receive_outlet().ensure();
  if (request_.header.kind == wire::Kind::write) {
    if (frame.size() + body_bytes > reach_.size()) {
      return false;
    }
    refusal_ = check(FI_REMOTE_WRITE);
    worker_.receive_outlet().hold();
    holds_entry_ = true;
    left_ = reach_.size();
    peer_.feed(*this, frame, left_);
  } else if (body_bytes != 0 || (request_.header.kind == wire::Kind::atomic && !atomic(frame))) {
    return false;
  } else if (request_.header.kind == wire::Kind::read) {
    read();
  }
  peer_.count_one_sided(reach_.size());
  return true;
}

Room Target::room() {
  Room next;
  if (refusal_ == Refusal::none) {
    next = worker_.is_closing() ? Room() : reach_.at(worker_.regions(), reach_.size() - left_);
    refusal_ = next.empty() ? Refusal::no_such_key : Refusal::none;
  }
  return next;
}

void Target::advance(size_t bytes) {
  if ((left_ -= bytes) != 0) {
    return;
  }
  on_ended();
  if (refusal_ != Refusal::none) {
    peer_.replies().refuse(refusal_);
    return;
  }
  announce_write(FI_RMA);
  reach_.count(worker_.regions(), true, worker_.counter(Event::remote_write));
  peer_.replies().acknowledge();
}

void Target::on_ended() {
  left_ = 0;
  if (std::exchange(holds_entry_, false)) {
    worker_.receive_outlet().release();
  }
}

void Target::announce_write(uint64_t flags) {
  if ((request_.header.flags & wire::has_data) != 0) {
    worker_.receive_outlet().push({.flags = flags | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
                                   .size = reach_.size(),
                                   .data = request_.data,
                                   .source = worker_.source_of(peer_)});
  }
}

void Target::read() {
  Replies& replies = peer_.replies();
  if (const Refusal refusal = check(FI_REMOTE_READ); refusal != Refusal::none) {
    replies.refuse(refusal);
  } else if (reach_.size() > wire::prompt_read_bytes_max) {
    replies.answer_read(reach_);
  } else {
    reach_.gather(worker_.regions(), 0, replies.begin_result(reach_.size()));
    reach_.count(worker_.regions(), false, worker_.counter(Event::remote_read));
    replies.end();
  }
}

bool Target::atomic(Bytes operands) {
  const unsigned operation = request_.header.count;
  const atomics::Function apply = atomics::find(request_.header.datatype, operation);
  const size_t element_bytes = atomics::size_of(request_.header.datatype);
  const size_t size = reach_.size();
  const bool modifies = atomics::has_operand(operation);
  const bool fetches = (request_.header.flags & wire::wants_answer) != 0;
  if (apply == nullptr || size > wire::atomic_bytes_max ||
      operands.size() != size * (size_t{modifies} + atomics::has_compare(operation))) {
    return false;
  }
  RegionCache& regions = worker_.regions();
  Refusal refusal = check((modifies ? FI_REMOTE_WRITE : 0) | (fetches ? FI_REMOTE_READ : 0));
  const Room first = refusal == Refusal::none ? reach_.at(regions, 0) : Room();
  const auto run_at = [&](size_t offset) { return offset == 0 ? first : reach_.at(regions, offset); };
  for (size_t offset = 0, run = 0; refusal == Refusal::none && offset < size; offset += run) {
    run = run_at(offset).size();
    refusal = (run & (element_bytes - 1)) == 0 ? Refusal::none : Refusal::split_operand;
  }
  if (refusal != Refusal::none) {
    peer_.replies().refuse(refusal);
    return true;
  }
  // Not straight into the link: a locked instruction would wait for the frame's cache line, and then lose it again.
  std::array<std::byte, wire::atomic_bytes_max> result;
  const std::byte* const compare = operands.data() + (atomics::has_compare(operation) ? size : 0);
  for (size_t offset = 0; offset < size;) {
    const Room run = run_at(offset);
    apply(run.data(), operands.data() + offset, compare + offset, fetches ? &result[offset] : nullptr,
          run.size() >> std::countr_zero(element_bytes));
    offset += run.size();
  }
  announce_write(FI_ATOMIC);
  reach_.count(regions, modifies, worker_.counter(fetches ? Event::remote_read : Event::remote_write));
  if (fetches) {
    peer_.replies().give_result(Bytes(result).first(size));
  } else {
    peer_.replies().acknowledge();
  }
  return true;
}

}  // namespace weft::core
