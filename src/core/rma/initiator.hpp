#pragma once

#include "core/protocol/request.hpp"
#include "core/rma/atomics.hpp"
#include "link/failure.hpp"

namespace weft::core {

/// How many bytes follow the front of the frame for a read, write or atomic; for a message, its size.
inline size_t payload_bytes(const Request& request) {
  const size_t parts = request.kind >= Request::Kind::atomic
                           ? size_t{atomics::has_operand(request.operation)} + atomics::has_compare(request.operation)
                           : size_t{request.kind != Request::Kind::read};
  return parts * request.size;
}

/// Writes the front of that frame, for a Request or an Operation, and returns the rest of the room.
template <typename Access>
link::Room put_access(link::Room room, const Access& access, std::span<const wire::Segment> segments,
                      uint8_t flags = 0) {
  using Kind = Request::Kind;
  const bool has_result = access.kind == Kind::read || access.kind == Kind::fetching_atomic;
  const wire::Header header{
      .kind = access.kind == Kind::write  ? wire::Kind::write
              : access.kind == Kind::read ? wire::Kind::read
                                          : wire::Kind::atomic,
      .flags = static_cast<uint8_t>(flags | ((access.flags & FI_REMOTE_CQ_DATA) != 0 ? wire::has_data : 0) |
                                    (has_result ? wire::wants_answer : 0) | (access.is_strided ? wire::strided : 0)),
      .detail = static_cast<uint8_t>(segments.size()),
      .datatype = access.datatype,
      .count = access.operation};
  room = wire::put(wire::put(room, header), access.data);
  for (const wire::Segment& segment : segments) {
    room = wire::put(wire::put(wire::put(room, segment.address), segment.size), segment.key);
  }
  return room;
}

/// What a target's refusal means to the initiator. `what` says who refused which access.
link::Failure failure_of(wire::AccessError error, const os::Text& what);

}  // namespace weft::core
