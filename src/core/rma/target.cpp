#include "core/rma/target.hpp"

#include <bit>

#include "core/rma/atomics.hpp"

namespace weft::core {

using wire::AccessError;

AccessError RmaTarget::check(uint64_t access) {
  return completions_.is_closed() ? AccessError::no_such_key : iov_.check(regions_, access, config_.auth);
}

[[gnu::flatten]] bool RmaTarget::on_access(Bytes frame, size_t body_bytes) {
  if (!wire::take(frame, request_) || !iov_.parse(frame, request_.header.detail) ||
      ((request_.header.flags & wire::strided) != 0 && !iov_.spread(std::bit_cast<wire::Stride>(request_.data)))) {
    return false;
  }
  completions_.receives().ensure();
  if ((request_.header.flags & wire::offered) != 0) [[unlikely]] {
    if (!on_offer(frame)) {
      return false;
    }
  } else if (request_.header.kind == wire::Kind::write) {
    if (frame.size() + body_bytes > iov_.size()) {
      return false;
    }
    begin_write(frame);
  } else if (body_bytes != 0 || (request_.header.kind == wire::Kind::atomic && !atomic(frame))) {
    return false;
  } else if (request_.header.kind == wire::Kind::read) {
    read(nullptr);
  }
  channel_.traffic.count_one_sided(iov_.size());
  return true;
}

void RmaTarget::begin_write(Bytes bytes) {
  error_ = check(FI_REMOTE_WRITE);
  completions_.receives().hold();
  holds_entry_ = true;
  left_ = iov_.size();
  channel_.feed(*this, bytes, left_);
}

[[gnu::noinline]] bool RmaTarget::on_offer(Bytes frame) {
  link::Bulk::Offer offer;
  if (!wire::take(frame, offer) || channel_.link()->bulk() == nullptr || offer.buffers().size() != iov_.size() ||
      iov_.size() <= wire::prompt_read_bytes_max || request_.header.kind == wire::Kind::atomic) {
    return false;
  }
  if (request_.header.kind == wire::Kind::read) {
    read(&offer);
    return true;
  }
  begin_write({});
  offer_ = offer;
  channel_.mark_busy();
  return true;
}

bool RmaTarget::pump() {
  const Room rest = room();
  const Room run = rest.first(std::min(rest.size(), link::Bulk::run_bytes_max));
  const size_t offset = iov_.size() - left_;
  if (run.empty()) {
    advance(left_);  // It is refused.
  } else if (channel_.link()->bulk()->serve(*offer_, offset, run, false)) {
    advance(run.size());
  } else {
    offer_.reset();
    replies_.send(link::bytes_of(wire::Transfer{{.kind = wire::Kind::send_rest}, 0, offset}));
  }
  return true;
}

Room RmaTarget::room() {
  Room next;
  if (error_ == AccessError::none) {
    next = completions_.is_closed() ? Room() : iov_.at(regions_, iov_.size() - left_);
    error_ = next.empty() ? AccessError::no_such_key : AccessError::none;
  }
  return next;
}

void RmaTarget::advance(size_t bytes) {
  if ((left_ -= bytes) != 0) {
    return;
  }
  on_ended();
  if (error_ != AccessError::none) {
    replies_.refuse(error_);
    return;
  }
  report_data(FI_RMA);
  iov_.count(regions_, true, completions_.counter(CounterEvent::remote_write));
  replies_.acknowledge();
}

void RmaTarget::on_ended() {
  left_ = 0;
  offer_.reset();
  if (std::exchange(holds_entry_, false)) {
    completions_.receives().release();
  }
}

void RmaTarget::report_data(uint64_t flags) {
  if ((request_.header.flags & wire::has_data) != 0) {
    completions_.receives().push({.flags = flags | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
                                  .size = iov_.size(),
                                  .data = request_.data,
                                  .source = config_.sources ? routes_.address_of(channel_) : FI_ADDR_NOTAVAIL});
  }
}

void RmaTarget::read(const link::Bulk::Offer* offer) {
  if (const AccessError error = check(FI_REMOTE_READ); error != AccessError::none) {
    replies_.refuse(error);
  } else if (iov_.size() > wire::prompt_read_bytes_max) {
    replies_.answer_read(iov_, offer);
  } else {
    iov_.gather(regions_, 0, replies_.begin_result(iov_.size()));
    iov_.count(regions_, false, completions_.counter(CounterEvent::remote_read));
    replies_.end();
  }
}

bool RmaTarget::atomic(Bytes operands) {
  const unsigned operation = request_.header.count;
  const atomics::Function apply =
      (config_.is_only_target ? atomics::find_unshared : atomics::find)(request_.header.datatype, operation);
  const size_t element_bytes = atomics::size_of(request_.header.datatype);
  const size_t size = iov_.size();
  const bool modifies = atomics::has_operand(operation);
  const bool fetches = (request_.header.flags & wire::wants_answer) != 0;
  if (apply == nullptr || size > wire::atomic_bytes_max ||
      operands.size() != size * (size_t{modifies} + atomics::has_compare(operation))) {
    return false;
  }
  AccessError error = check((modifies ? FI_REMOTE_WRITE : 0) | (fetches ? FI_REMOTE_READ : 0));
  const Room first = error == AccessError::none ? iov_.at(regions_, 0) : Room();
  const auto run_at = [&](size_t offset) { return offset == 0 ? first : iov_.at(regions_, offset); };
  for (size_t offset = 0, run = 0; error == AccessError::none && offset < size; offset += run) {
    run = run_at(offset).size();
    error = (run & (element_bytes - 1)) == 0 ? AccessError::none : AccessError::split_operand;
  }
  if (error != AccessError::none) {
    replies_.refuse(error);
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
  report_data(FI_ATOMIC);
  iov_.count(regions_, modifies,
             completions_.counter(fetches ? CounterEvent::remote_read : CounterEvent::remote_write));
  if (fetches) {
    replies_.give_result(Bytes(result).first(size));
  } else {
    replies_.acknowledge();
  }
  return true;
}

}  // namespace weft::core
