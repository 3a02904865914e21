// How a TCP session reads.
#include <cerrno>

#include "link/rota.hpp"
#include "link/tcp/tcp_link.hpp"

namespace weft::link::tcp {
namespace {

// While large payloads come, little is read ahead, so that they land in the user's buffer and not in the staging area.
constexpr size_t short_read_bytes = 1024;
constexpr int frames_expecting_body = 4;
constexpr int reads_a_poll = 16;
// An acknowledgement asks for none in return, but the peer keeps each until it gets one, and they must not fill its
// queue.
constexpr uint64_t untold_bytes_max = 1024;

}  // namespace

bool TcpLink::poll() {
  if (state_ != State::open || stalled_ || read_once() == 0) {
    return false;
  }
  // The rest of a large payload is likely to be there already.
  for (int reads = 1; body_left_ != 0 && state_ == State::open && reads < reads_a_poll && read_once() != 0; ++reads) {
  }
  if (received_ - received_told_ >= rota_.options().tcp_copied_bytes / 32 && ticks_owing_ != 0 && body_left_ == 0) {
    send_control(Prefix::Kind::acknowledgement);
  }
  return true;
}

size_t TcpLink::read_once() {
  const Room direct = body_left_ != 0 ? receiver_.body().room() : Room();
  const size_t direct_bytes = std::min(direct.size(), body_left_);
  const size_t kept = unparsed_.size();
  size_t ahead = staging_.size() - kept;
  if (direct_bytes != 0 || (body_left_ == 0 && kept == 0 && frames_since_body_ < frames_expecting_body)) {
    ahead = short_read_bytes;
  }
  const std::array<iovec, 2> parts{{{direct.data(), direct_bytes}, {staging_.data() + kept, ahead}}};
  const os::Io io = stream_->read(std::span(parts).last(direct_bytes != 0 ? 2 : 1));
  if (io.error != 0 && io.error != EAGAIN) [[unlikely]] {
    on_read_error(io);
    return 0;
  }
  read_errors_.on_success();
  if (io.bytes == 0) {
    return 0;
  }
  received_ += io.bytes;
  const size_t landed = std::min(io.bytes, direct_bytes);
  if (landed != 0) {
    body_left_ -= landed;
    ticks_owing_ = std::max(ticks_owing_, 1);
    receiver_.body().advance(landed);
  }
  copy_bytes(staging_.data(), unparsed_.data(), kept);
  parse(staging_.first(kept + io.bytes - landed));
  if (ticks_owing_ != 0 || received_ - received_told_ >= untold_bytes_max) {
    ticks_owing_ = std::max(ticks_owing_, 1);
    rota_.keep_warm(*this);
  }
  return io.bytes;
}

void TcpLink::parse(Bytes bytes) {
  for (size_t used = 1; used != 0 && !bytes.empty() && state_ != State::ended; bytes = bytes.subspan(used)) {
    if (body_left_ == 0) {
      used = parse_frame(bytes);
    } else {
      used = std::min(bytes.size(), body_left_);
      body_left_ -= used;
      ticks_owing_ = std::max(ticks_owing_, 1);
      receiver_.body().absorb(bytes.first(used));
    }
  }
  dropped_input_ |= state_ == State::ended && !bytes.empty();
  try {
    unparsed_.assign(bytes.begin(), bytes.end());
  } catch (const std::bad_alloc&) {
    dropped_input_ = true;
    end(Failure::of(ENOMEM, "this process has no memory left for what it sent"));
  }
}

size_t TcpLink::parse_frame(Bytes bytes) {
  Prefix prefix{};
  if (bytes.size() < sizeof prefix) {
    return 0;
  }
  std::memcpy(&prefix, bytes.data(), sizeof prefix);
  // A frame that is sent again after a break repeats an old count.
  const auto news = static_cast<int32_t>(prefix.received - static_cast<uint32_t>(queue_.acknowledged()));
  if (prefix.kind < Prefix::Kind::frame || prefix.kind > Prefix::Kind::exit ||
      prefix.frame_bytes > Prefix::frame_bytes_max ||
      (news > 0 && !queue_.acknowledge(queue_.acknowledged() + static_cast<uint64_t>(news)))) {
    end(Failure::of(EPROTO, "it sent bytes that are not a frame"));
    return 0;
  }
  if (bytes.size() < sizeof prefix + prefix.frame_bytes) {
    return 0;
  }
  if (prefix.kind == Prefix::Kind::frame) {
    ticks_owing_ = std::max(ticks_owing_, 1);
    stalled_ = !receiver_.on_frame(bytes.subspan(sizeof prefix, prefix.frame_bytes), prefix.body_bytes);
    if (stalled_) {
      return 0;
    }
    body_left_ = prefix.body_bytes;
    frames_since_body_ = body_left_ != 0 ? 0 : std::min(frames_since_body_, frames_expecting_body) + 1;
  } else if (prefix.kind != Prefix::Kind::acknowledgement) {
    send_control(Prefix::Kind::acknowledgement);
  }
  if (prefix.kind >= Prefix::Kind::goodbye) [[unlikely]] {
    on_farewell(prefix.kind == Prefix::Kind::goodbye ? Farewell::closed : Farewell::exited);
  } else if (farewell_ != Farewell::none) [[unlikely]] {
    say_farewell();
  } else if (queue_.acknowledged() >= goodbye_end_) [[unlikely]] {
    end({});
  }
  return sizeof prefix + prefix.frame_bytes;
}

}  // namespace weft::link::tcp
