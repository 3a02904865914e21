#include "link/tcp/outbound_lanes.hpp"

#include <cerrno>

namespace weft::link::tcp {
namespace {

// A stripe lasts about this long: short enough that lanes end together, and on a fast one long enough for its system
// call.
constexpr double stripe_seconds = 250e-6;
constexpr size_t stripe_bytes_min = size_t{16} << 10;

size_t stripe_bytes_for(const OutboundLane& lane, size_t unsent) {
  const auto usual =
      static_cast<size_t>(std::min<double>(lane.bytes_per_second * stripe_seconds, StripeHeader::bytes_max));
  const size_t most = std::max(usual, stripe_bytes_min);
  return unsent <= std::min(most + most / 4, StripeHeader::bytes_max) ? unsent : most;
}

}  // namespace

// Nothing ever comes back on a lane, so one that is readable has ended.
bool OutboundLane::on_event(uint32_t events) {
  if (!is_open()) {
    return false;
  }
  is_blocked = false;
  has_failed |= (events & ~uint32_t{EPOLLOUT}) != 0 || !watch.change(EPOLLIN);
  return owner.on_lane_writable();
}

size_t OutboundLanes::active_count() const {
  return static_cast<size_t>(std::count_if(lanes.begin(), lanes.end(), [](const OutboundLane& lane) {
    return lane.is_open() && !lane.is_retiring && !lane.has_failed;
  }));
}

// While stripes are under way the main connection cannot take over. So if all lanes are retiring, one of them goes on.
OutboundLane* OutboundLanes::choose(size_t bytes) {
  const auto rank = [&](const OutboundLane& lane) {
    const auto load = static_cast<double>(lane.is_retiring ? 1 : lane.backlog_bytes + stripe_bytes_for(lane, bytes));
    return std::tuple(!lane.is_open() || lane.has_failed, lane.is_retiring, load / lane.bytes_per_second);
  };
  const auto best = std::min_element(lanes.begin(), lanes.end(),
                                     [&](const auto& one, const auto& other) { return rank(one) < rank(other); });
  return best != lanes.end() && best->is_open() && !best->has_failed ? &*best : nullptr;
}

int OutboundLanes::finish_stripe(OutboundLane& lane) {
  while (lane.left != 0 && !lane.is_blocked && !lane.has_failed) {
    if (queue_.has_lost_from(lane.position)) {
      return EFAULT;
    }
    std::array<iovec, 16> parts;
    parts[0] = {reinterpret_cast<std::byte*>(&lane.header) + lane.header_bytes, sizeof lane.header - lane.header_bytes};
    const size_t count = 1 + queue_.gather(lane.position, lane.position + lane.left, std::span(parts).subspan(1));
    const os::Io io = lane.stream->write(std::span(parts).first(count));
    if (io.is_transient() || io.error == EFAULT) {
      return io.error;
    }
    lane.is_blocked = io.error == EAGAIN;
    lane.has_failed = io.broken() || (lane.is_blocked && !lane.watch.change(EPOLLIN | EPOLLOUT));
    const size_t of_header = std::min(io.bytes, parts[0].iov_len);
    lane.header_bytes += of_header;
    lane.position += io.bytes - of_header;
    lane.left -= io.bytes - of_header;
    lane.rail.sent_bytes += io.bytes;
  }
  return 0;
}

int OutboundLanes::write() {
  const bool has_choice = queue_.unsent_bytes() >= stripe_bytes_min;
  for (OutboundLane& lane : lanes) {
    if (const int error = lane.is_open() ? finish_stripe(lane) : 0; error != 0) {
      return error;
    }
    if (has_choice && lane.is_open() && lane.backlog_bytes != 0) {
      lane.backlog_bytes = lane.stream->unacknowledged_bytes() + lane.left;
    }
  }
  // If the best lane is full, a slower one would only finish later.
  for (OutboundLane* lane = nullptr;
       queue_.unsent_bytes() != 0 && (lane = choose(queue_.unsent_bytes())) != nullptr && lane->left == 0;) {
    lane->header = {queue_.written(), stripe_bytes_for(*lane, queue_.unsent_bytes())};
    lane->header_bytes = 0;
    lane->position = lane->header.position;
    lane->left = lane->header.bytes;
    lane->backlog_bytes += lane->left;
    queue_.wrote(lane->left);
    end_ = queue_.written();
    if (const int error = finish_stripe(*lane); error != 0) {
      return error;
    }
  }
  return 0;
}

OutboundLane* OutboundLanes::close_spent() {
  for (OutboundLane& lane : lanes) {
    const bool is_empty = lane.left == 0 && lane.position <= queue_.acknowledged();
    if (lane.is_open() && lane.has_failed && !is_empty) {
      return &lane;
    }
    if (is_empty && (lane.has_failed || lane.is_retiring)) {
      lane.close(false);
    }
  }
  return nullptr;
}

void OutboundLanes::expose_loss() {
  for (OutboundLane& lane : lanes) {
    if (lane.is_open() && lane.position > queue_.acknowledged()) {
      lane.stream->expose_loss();
    }
  }
}

void OutboundLanes::close_all() {
  for (OutboundLane& lane : lanes) {
    lane.close(true);
  }
  end_ = 0;
}

}  // namespace weft::link::tcp
