// How a TCP session writes.
#include "link/rota.hpp"
#include "link/tcp/tcp_link.hpp"

namespace weft::link::tcp {
namespace {

constexpr size_t body_bytes_max = size_t{1} << 20;
// Up to here a larger write is cheaper by the byte: 64 KiB messages gain a quarter over writing each alone.
constexpr size_t held_bytes_max = size_t{240} << 10;
// Prefix::received has 32 bits.
constexpr uint64_t unacknowledged_bytes_max = uint64_t{1} << 30;

}  // namespace

Room TcpLink::reserve(size_t bytes, uintptr_t /*origin*/) {
  const Options& options = rota_.options();
  if (queue_.end() - queue_.written() >= options.tcp_unsent_bytes ||
      queue_.copied_bytes() >= options.tcp_copied_bytes ||
      queue_.end() - queue_.acknowledged() >= unacknowledged_bytes_max) [[unlikely]] {
    return {};
  }
  bytes = std::min(bytes, Prefix::frame_bytes_max);
  reserved_ = queue_.reserve(sizeof(Prefix) + bytes);
  return reserved_ != nullptr ? Room(reserved_ + sizeof(Prefix), bytes) : Room();
}

void TcpLink::append(Prefix::Kind kind, size_t frame_bytes, size_t body_bytes) {
  const Prefix prefix{kind, static_cast<uint16_t>(frame_bytes), static_cast<uint32_t>(body_bytes),
                      static_cast<uint32_t>(received_)};
  std::memcpy(reserved_, &prefix, sizeof prefix);
  queue_.append(sizeof prefix + frame_bytes);
  received_told_ = received_;
  ticks_owing_ = 0;
}

void TcpLink::commit(size_t bytes, Commit how) {
  append(Prefix::Kind::frame, bytes, 0);
  last_owed_end_ = how.stake != Stake::none ? queue_.end() : last_owed_end_;
  if (how.stake >= Stake::completed) {
    queue_.mark(how.stake);
  }
  dispatch(how.more);
}

size_t TcpLink::commit_lending(size_t bytes, Bytes body) {
  body = body.first(std::min(body.size(), body_bytes_max));
  append(Prefix::Kind::frame, bytes, body.size());
  queue_.lend(body);
  dispatch(false);
  return body.size();
}

// The first frame since the last poll leaves at once. The others wait for each other until the next poll or tick.
void TcpLink::dispatch(bool more) {
  last_frame_end_ = queue_.end();
  if ((!in_burst_ && !more) || queue_.end() - queue_.written() >= held_bytes_max) {
    write();
  } else {
    rota_.hurry();
  }
  if (!std::exchange(in_burst_, true)) {
    rota_.hold(*this);
    rota_.keep_warm(*this);
    rota_.heat(*this);
  }
}

bool TcpLink::send_control(Prefix::Kind kind) {
  reserved_ = queue_.reserve(sizeof(Prefix));
  if (reserved_ == nullptr) {
    return false;
  }
  append(kind, 0, 0);
  write();
  return true;
}

void TcpLink::flush() {
  in_burst_ = false;
  write();
}

void TcpLink::write() {
  while (queue_.written() != queue_.end() && stream_ && !blocked_ && !write_failed_) {
    std::array<iovec, 32> parts;
    const os::Io io = stream_->write(std::span(parts).first(queue_.gather(parts)));
    if (io.error != 0) [[unlikely]] {
      on_write_error(io);
      return;
    }
    queue_.wrote(io.bytes);
    write_errors_.on_success();
  }
}

}  // namespace weft::link::tcp
