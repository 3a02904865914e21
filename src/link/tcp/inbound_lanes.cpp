#include "link/tcp/inbound_lanes.hpp"

#include <cassert>
#include <cerrno>

namespace weft::link::tcp {
namespace {

// Past this, the other lanes wait in the kernel. The next stripe is never behind one of them, so that blocks nothing.
constexpr size_t early_bytes_max = size_t{32} << 20;

int lasting_error(os::Io io) { return io.error == EAGAIN ? 0 : io.error; }

}  // namespace

// Reads up to the end of the stripe, and the next header with that. Returns only the stripe's bytes.
os::Io InboundLanes::read_from(Inbound& lane, std::span<const iovec> parts) {
  std::array<iovec, 3> pieces{};
  assert(parts.size() < pieces.size());
  size_t count = 0;
  size_t wanted = 0;
  for (const iovec& part : parts) {
    pieces[count] = {part.iov_base, std::min(part.iov_len, lane.left - wanted)};
    wanted += pieces[count++].iov_len;
  }
  const size_t header_wanted = wanted == lane.left ? sizeof lane.header - lane.header_bytes : 0;
  pieces[count++] = {reinterpret_cast<std::byte*>(&lane.header) + lane.header_bytes, header_wanted};
  const os::Io io = lane.stream->read(std::span(pieces).first(count));
  lane.is_readable = io.bytes == wanted + header_wanted || io.is_transient() || lane.stream->holds_input();
  lane.rail.damaged += io.error == EBADMSG ? 1 : 0;
  if (io.error == os::Io::end_of_stream && lane.left == 0 && lane.header_bytes == 0) {
    lane.close(false);
    lane.is_readable = false;
    return {.error = EAGAIN};
  }
  if (io.error != 0) {
    return {.error = io.is_hang_up() ? ECONNRESET : io.error};
  }
  const size_t bytes = std::min(io.bytes, wanted);
  lane.rail.received_bytes += io.bytes;
  lane.position += bytes;
  lane.left -= bytes;
  lane.early = lane.left != 0 ? lane.early : nullptr;
  if ((lane.header_bytes += io.bytes - bytes) == sizeof lane.header) {
    if (lane.header.position < lane.position || lane.header.bytes - 1 >= StripeHeader::bytes_max) {
      return {.error = EPROTO};
    }
    lane.header_bytes = 0;
    lane.position = lane.header.position;
    lane.left = lane.header.bytes;
  }
  return bytes != 0 ? os::Io{bytes} : os::Io{.error = EAGAIN};
}

os::Io InboundLanes::take_early(uint64_t position, std::span<const iovec> parts) {
  auto& [start, early] = *early_.begin();
  if (start + early.taken != position) {
    return {.error = EPROTO};
  }
  Buffers to;
  to.assign(parts);
  const size_t bytes = std::min(to.size(), early.filled - early.taken);
  to.scatter({early.bytes.get() + early.taken, bytes});
  if ((early.taken += bytes) == early.filled) {
    for (Inbound& lane : lanes_) {
      lane.early = lane.early == &early ? nullptr : lane.early;
    }
    early_bytes_ -= early.capacity;
    early_.erase(early_.begin());
  }
  return {bytes};
}

bool InboundLanes::holds(uint64_t position) const {
  return is_early(position) || std::any_of(lanes_.begin(), lanes_.end(), [&](const Inbound& lane) {
           return lane.is_readable && (lane.left == 0 || lane.position <= position) && lane.stream->holds_input();
         });
}

os::Io InboundLanes::read(uint64_t position, std::span<const iovec> parts) {
  if (is_early(position)) {
    return take_early(position, parts);
  }
  for (Inbound& lane : lanes_) {
    if (const int error = lane.is_readable && lane.left == 0 ? lasting_error(read_from(lane, {})) : 0; error != 0) {
      return {.error = error};
    }
    if (lane.left != 0 && lane.position <= position) {
      return lane.position < position ? os::Io{.error = EPROTO}
             : lane.is_readable       ? read_from(lane, parts)
                                      : os::Io{.error = EAGAIN};
    }
  }
  return {.error = EAGAIN};
}

int InboundLanes::read_ahead_from(Inbound& lane) {
  if (lane.early != nullptr) {
    Early& early = *lane.early;
    const iovec room{early.bytes.get() + early.filled, lane.left};
    const os::Io io = read_from(lane, {&room, 1});
    early.filled += io.bytes;
    return lasting_error(io);
  }
  const auto [entry, is_new] =
      early_.emplace(lane.position, Early{std::make_unique_for_overwrite<std::byte[]>(lane.left), lane.left});
  if (!is_new) {
    return EPROTO;
  }
  lane.early = &entry->second;
  const int error = read_ahead_from(lane);
  if (entry->second.filled == 0) {
    lane.early = nullptr;
    early_.erase(entry);
  } else {
    early_bytes_ += entry->second.capacity;
  }
  return error;
}

int InboundLanes::read_ahead(uint64_t position) try {
  for (Inbound& lane : lanes_) {
    int error = lane.is_readable && lane.left == 0 ? lasting_error(read_from(lane, {})) : 0;
    if (error == 0 && lane.is_readable && lane.left != 0 && lane.position > position &&
        early_bytes_ < early_bytes_max) {
      error = read_ahead_from(lane);
    }
    if (error != 0) {
      return error;
    }
  }
  return 0;
} catch (const std::bad_alloc&) {
  return 0;
}

void InboundLanes::suspect_all() {
  for (Inbound& lane : lanes_) {
    lane.is_readable = lane.is_open();
  }
}

void InboundLanes::close_all() {
  for (Inbound& lane : lanes_) {
    lane.close(true);
    lane.is_readable = false;
    lane.left = 0;
    lane.early = nullptr;
  }
  early_.clear();
  early_bytes_ = 0;
}

// If the sender had anything more in such a lane, it finds out by itself and breaks the link.
void InboundLanes::close_silent(Duration silence_max) {
  for (Inbound& lane : lanes_) {
    if (lane.is_open() && !lane.is_readable && lane.left == 0 && lane.stream->health().silence > silence_max) {
      lane.close(true);
    }
  }
}

void InboundLanes::prune() {
  lanes_.remove_if([](const Inbound& lane) { return !lane.is_open(); });
}

}  // namespace weft::link::tcp
