#include "sim/connection.hpp"

namespace weft::sim {

using namespace std::chrono_literals;

os::Io Connection::read(size_t side, std::span<const iovec> parts, size_t bytes_max) {
  End& end = ends[side];
  if (end.unread.empty()) {
    const int state = end.finished || end.aborted ? os::Io::end_of_stream : EAGAIN;
    return {.error = end.error != 0 && !end.finished ? std::exchange(end.error, 0) : state};
  }
  size_t bytes = 0;
  for (const iovec& part : parts) {
    bytes += end.unread.copy(static_cast<char*>(part.iov_base), std::min(part.iov_len, bytes_max - bytes), bytes);
  }
  end.unread.erase(0, bytes);
  end.changes += end.unread.empty() ? 0 : 1;  // A short read stands for bytes that were still on their way.
  return {bytes};
}

os::Io Connection::write(size_t side, std::span<const iovec> parts, size_t bytes_max) {
  End& end = ends[side];
  End& other = ends[1 - side];
  if (end.aborted || (is_local && other.closed)) {
    return {.error = end.error != 0 ? std::exchange(end.error, 0) : EPIPE};
  }
  std::string& queue = is_local ? other.unread : end.unsent;
  if (!is_established || queue.size() >= window_bytes) {
    return {.error = EAGAIN};
  }
  bytes_max = std::min(bytes_max, window_bytes - queue.size());
  size_t bytes = 0;
  for (const iovec& part : parts) {
    const size_t size = std::min(part.iov_len, bytes_max - bytes);
    queue.append(static_cast<const char*>(part.iov_base), size);
    bytes += size;
  }
  other.changes += is_local ? 1 : 0;
  return {bytes};
}

void Connection::close(size_t side, bool with_reset) {
  End& end = ends[side];
  end.closed = true;
  end.passed.clear();
  if (is_local) {
    ends[1 - side].finished = true;
    ++ends[1 - side].changes;
  } else if (with_reset || !end.unread.empty() || !is_established) {
    abort(side, 0, true);
  }
}

uint32_t Connection::readiness(size_t side) const {
  const End& end = ends[side];
  if (end.aborted) {
    return EPOLLIN | EPOLLOUT | EPOLLHUP;
  }
  return (!end.unread.empty() || end.finished ? uint32_t{EPOLLIN} : 0) |
         (is_established && end.unsent.size() <= window_bytes / 2 ? uint32_t{EPOLLOUT} : 0);
}

os::Health Connection::health(size_t side, Time now) const {
  if (is_local) {
    return {};
  }
  const End& end = ends[side];
  const bool is_window_shut = ends[1 - side].unread.size() >= window_bytes;
  return {.silence = now - end.last_heard,
          .unacknowledged_bytes = end.unsent.size(),
          .unanswered = end.unsent.empty() ? now - end.last_heard > keepalive : is_cut || !is_window_shut,
          .unsent_bytes = end.unsent.size(),
          .acknowledged_bytes = end.acknowledged_bytes,
          .busy = end.busy,
          .held_by_peer = end.held_by_peer};
}

void Connection::pass(Duration time) {
  for (const size_t side : {0U, 1U}) {
    if (End& end = ends[side]; !end.unsent.empty()) {
      end.busy += time;
      end.held_by_peer += ends[1 - side].unread.size() >= window_bytes ? time : Duration::zero();
    }
  }
}

void Connection::abort(size_t side, int error, bool tell) {
  if (End& end = ends[side]; !std::exchange(end.aborted, true)) {
    end.error = error;
    end.owes_reset = tell;
    ++end.changes;
  }
}

bool Connection::carry(size_t side, size_t bytes_max, Time now) {
  End& from = ends[side];
  End& to = ends[1 - side];
  if (from.aborted) {
    const bool resets = std::exchange(from.owes_reset, false) && !is_cut;
    if (resets) {
      abort(1 - side, ECONNRESET, false);
    }
    return resets;
  }
  if (is_cut) {
    return false;
  }
  const bool is_probing = now - from.last_heard >= (from.unsent.empty() ? keepalive : from.window_probe_interval);
  const bool is_finishing = from.closed && from.unsent.empty() && !to.finished;
  if (to.closed && !from.unsent.empty()) {
    abort(1 - side, 0, false);
  }
  if (to.aborted) {
    to.owes_reset |= is_probing || is_finishing || !from.unsent.empty();
    return false;
  }
  const size_t bytes = std::min({bytes_max, from.unsent.size(), window_bytes - to.unread.size()});
  if (bytes == 0 && !is_finishing) {
    if (is_probing) {
      from.last_heard = now;
      from.window_probe_interval *= from.unsent.empty() ? 1 : 2;
    }
    return false;
  }
  to.unread.append(from.unsent, 0, bytes);
  from.unsent.erase(0, bytes);
  from.acknowledged_bytes += bytes;
  to.finished = is_finishing;
  from.window_probe_interval = 200ms;
  for (End& end : ends) {
    end.last_heard = now;
    ++end.changes;
  }
  return true;
}

}  // namespace weft::sim
