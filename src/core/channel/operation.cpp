#include "core/channel/operation.hpp"

#include <cassert>

namespace weft::core {
namespace {

// Packing is slow, so the receiver should begin to unpack early.
constexpr size_t packed_frame_bytes = size_t{16} << 10;
constexpr size_t packed_bytes_a_write = 4 * packed_frame_bytes;

link::Stake stake_of_last_frame(const Operation& operation) {
  if (operation.stage > Operation::Stage::sending) {
    return link::Stake::none;
  }
  if (!operation.wants_answer) {
    return stake_of_send(operation.completion);
  }
  return operation.is_small() ? link::Stake::owed : link::Stake::none;
}

}  // namespace

bool Operation::emit(link::Link& link, Bytes header) {
  assert(sent <= to_send);
  const size_t left = std::min(to_send - sent, packer != nullptr ? packed_frame_bytes : SIZE_MAX);
  const Room next = payload.at(sent);
  const Bytes run = next.first(std::min(next.size(), left));
  const bool lends = link.borrows(run.size());
  const Room room =
      link.reserve(header.size() + (lends ? 0 : left), reinterpret_cast<uintptr_t>(run.data()) - header.size());
  if (room.empty()) {
    return false;
  }
  std::memcpy(room.data(), header.data(), header.size());
  if (lends) {
    sent += link.commit_lending(header.size(), run, {});
    lent_until = link.mark();
  } else {
    const Room rest = room.subspan(header.size());
    packer != nullptr ? packer->pack(rest) : payload.gather(sent, rest);
    sent += room.size() - header.size();
    const bool is_last = sent == to_send;
    link.commit(room.size(), {.stake = is_last ? stake_of_last_frame(*this) : link::Stake::none,
                              .more = !is_last || (flags & FI_MORE) != 0});
    if (packer != nullptr && sent % packed_bytes_a_write == 0) {
      link.send_held();
    }
  }
  stage = std::max(stage, Stage::sending);
  return true;
}

bool Operation::keep_payload() {
  assert(packer == nullptr);
  if (is_small() || kept) {
    return true;
  }
  kept.reset(new (std::nothrow) std::byte[size]);
  if (!kept) {
    return false;
  }
  payload.gather(sent, Room(kept.get(), size).subspan(sent));
  payload.clear();
  payload.append(kept.get(), size);
  return true;
}

void Operations::accept(Operation& operation, const Request& request) {
  assert(!operation.is_disowned && !operation.kept);
  operation.kind = request.kind;
  operation.stage = Operation::Stage::queued;
  operation.serial = ++last_serial_;
  operation.datatype = request.datatype;
  operation.operation = request.operation;
  operation.is_strided = request.is_strided;
  operation.flags = request.flags;
  operation.completion.assign(request.completion);
  operation.tag = request.tag;
  operation.data = request.data;
  operation.size = request.size;
  operation.sent = operation.to_send = operation.answered = operation.lent_until = 0;
  operation.offer.reset();
  operation.is_timed = false;
  operation.segment_count = static_cast<uint8_t>(request.remote.size());
  for (size_t index = 0; index < request.remote.size(); ++index) {
    const wire::Segment& segment = request.remote[index];
    operation.segments[index] = {segment.address, segment.size, segment.key};
  }
  operation.result.assign(request.kind == Request::Kind::read ? request.local : request.result);
  operation.payload.clear();
  operation.packer = request.packer;
  completions_.sends().hold();
}

[[gnu::noinline, gnu::flatten]] void Operations::end(Operation& operation, link::Failure failure) {
  deferred_count_ -= std::exchange(operation.is_deferred, false) ? 1 : 0;
  assert(!static_cast<ById&>(operation).is_linked());
  link::delist<Queued>(operation);
  completions_.sends().release();
  if (std::exchange(operation.is_disowned, false)) [[unlikely]] {
    operation.kept.reset();
  } else {
    completions_.report_transmit(operation.kind, operation.completion, operation.tag, operation.size, failure);
  }
  spares_.give(operation);
}

}  // namespace weft::core
