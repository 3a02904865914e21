#include "link/tcp/tcp_link.hpp"

#include <cerrno>

#include "link/rota.hpp"

namespace weft::link::tcp {
namespace {

constexpr size_t frame_bytes_max = (size_t{32} << 10) + 256;
constexpr size_t body_bytes_max = size_t{1} << 20;
// Below this, a copy is cheaper than the acknowledgement that a loan has to wait for.
constexpr size_t borrow_bytes = (size_t{32} << 10) + 1;
// Up to here a larger write is cheaper by the byte: 64 KiB messages gain a quarter over writing each alone.
constexpr size_t held_bytes_max = size_t{240} << 10;
// Prefix::received has 32 bits.
constexpr uint64_t unacknowledged_bytes_max = uint64_t{1} << 30;
// While large payloads come, little is read ahead, so that they land in the user's buffer and not in the staging area.
constexpr size_t short_read_bytes = 1024;
constexpr int frames_expecting_body = 4;
constexpr int reads_a_poll = 16;
// An acknowledgement waits this many ticks for a frame to ride on.
constexpr int ticks_until_acknowledgement = 3;

}  // namespace

TcpLink::TcpLink(Rota& rota, Receiver& receiver, const Network& network, bool can_probe)
    : Link(rota, receiver, Path::tcp, borrow_bytes),
      network_(network),
      staging_(rota.staging()),
      can_probe_(can_probe) {
  state_ = State::broken;
}

Room TcpLink::reserve(size_t bytes, uintptr_t /*origin*/) {
  const Options& options = rota_.options();
  if (queue_.end() - queue_.written() >= options.tcp_unsent_bytes ||
      queue_.copied_bytes() >= options.tcp_copied_bytes ||
      queue_.end() - queue_.acknowledged() >= unacknowledged_bytes_max) [[unlikely]] {
    return {};
  }
  bytes = std::min(bytes, frame_bytes_max);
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
  if (how.tracked) {
    queue_.mark();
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

void TcpLink::send_control(Prefix::Kind kind) {
  reserved_ = queue_.reserve(sizeof(Prefix));
  if (reserved_ != nullptr) {
    append(kind, 0, 0);
    write();
  }
}

void TcpLink::flush() {
  in_burst_ = false;
  write();
}

void TcpLink::write() {
  while (queue_.written() != queue_.end() && stream_ && !blocked_ && !write_failed_) {
    std::array<iovec, 32> parts;
    const os::Io io = stream_->write(std::span(parts).first(queue_.gather(parts)));
    queue_.wrote(io.bytes);
    if (io.error == EFAULT) {
      end(Failure::of(EFAULT, "a buffer that was being sent to it cannot be read"));
    }
    // What arrived before the break is read first, since it may hold a goodbye.
    write_failed_ = io.broken();
    if (io.error != 0) {
      blocked_ = true;
      watch_stream();
      watch_.change(EPOLLIN | EPOLLOUT);
      rota_.expect_events();
    }
  }
}

bool TcpLink::on_event(uint32_t events) {
  const bool unblocked = (events & EPOLLOUT) != 0 && std::exchange(blocked_, false);
  if (unblocked) {
    watch_.change(EPOLLIN);
    write();
  }
  if ((events & ~uint32_t{EPOLLOUT}) != 0 && poll()) {
    rota_.heat(*this);
    return true;
  }
  return unblocked;
}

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
  if (io.error != 0) {
    if (io.broken()) {
      on_error(io.error);
    }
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
  if (ticks_owing_ != 0) {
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
  try {
    unparsed_.assign(bytes.begin(), bytes.end());
  } catch (const std::bad_alloc&) {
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
  if (prefix.kind < Prefix::Kind::frame || prefix.kind > Prefix::Kind::goodbye ||
      prefix.frame_bytes > frame_bytes_max ||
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
  } else if (prefix.kind == Prefix::Kind::goodbye) {
    on_goodbye();
  }
  if (queue_.acknowledged() >= goodbye_end_) {
    end({});
  }
  return sizeof prefix + prefix.frame_bytes;
}

void TcpLink::close() {
  send_control(Prefix::Kind::goodbye);
  goodbye_end_ = queue_.end();
}

void TcpLink::on_goodbye() {
  send_control(Prefix::Kind::acknowledgement);
  end({});
}

void TcpLink::on_error(int error) {
  // A process that dies with bytes unread sends a reset. After a plain end of stream, it had read all that reached it.
  if (error == os::Io::end_of_stream && !write_failed_) {
    read_by_peer_ = queue_.written() - std::min<uint64_t>(queue_.written(), stream_->health().unacknowledged_bytes);
  }
  if (error == EFAULT) {
    end(Failure::of(EFAULT, "a buffer that was receiving from it cannot be written"));
  } else if (goodbye_end_ != UINT64_MAX && !has_undelivered() && error == os::Io::end_of_stream) {
    end({});
  } else {
    break_off();
  }
}

void TcpLink::break_off(Duration silence) {
  silence_ = silence;
  suspend();
  rota_.report(*this);
}

uint64_t TcpLink::suspend() {
  if (stream_) {
    stream_->reset_on_close();
  }
  watch_ = {};
  stream_.reset();
  state_ = state_ == State::ended ? State::ended : State::broken;
  return received_;
}

void TcpLink::on_stream(uint64_t peer_received) {
  if (!queue_.acknowledge(peer_received)) {
    end(Failure::of(EPROTO, "it resumed the session at a byte that was never sent"));
    return;
  }
  queue_.rewind();
  state_ = State::open;
  blocked_ = write_failed_ = false;
  read_by_peer_ = 0;
  waiting_since_ = os::never;
  excused_until_ = network_.now();
  rota_.keep_warm(*this);
  rota_.heat(*this);
  write();
}

bool TcpLink::tick(Time now) {
  if (std::exchange(stalled_, false)) {
    copy_bytes(staging_.data(), unparsed_.data(), unparsed_.size());
    parse(staging_.first(unparsed_.size()));
  }
  if (ticks_owing_ != 0 && ++ticks_owing_ > ticks_until_acknowledgement) {
    send_control(Prefix::Kind::acknowledgement);
  }
  if (has_undelivered() && (waiting_since_ == os::never || queue_.acknowledged() >= waited_for_)) {
    waiting_since_ = now;
    waited_for_ = last_frame_end_;
  }
  return state_ != State::ended && (stalled_ || ticks_owing_ != 0 || in_burst_);
}

// A socket in doubt is dropped rather than judged: the kernel's retries are too far apart to keep to the timeout. The
// attempts to replace it then tell a silent host from one whose process is merely stopped.
void TcpLink::check_health(Time now) {
  if (std::exchange(end_at_last_check_, queue_.end()) == queue_.end()) {
    queue_.shrink();
  }
  const Options& options = rota_.options();
  // While this process was stopped the socket may have been reset, and a socket like that hears nothing.
  if (now - std::exchange(last_check_, now) > options.doubt()) {
    excused_until_ = now;
  }
  if (state_ != State::open) {
    return;
  }
  const os::Health health = stream_->health();
  Time last_heard = now - health.silence + options.keepalive();
  if (health.unacknowledged_bytes != 0) {
    last_heard = std::max(now - health.silence, waiting_since_ != os::never ? waiting_since_ : Time{});
    if (!health.unanswered && !can_probe_) {
      excused_until_ = now;  // The peer's window is shut and its kernel has answered, and there is no other way to ask.
    }
  }
  if (const Duration silence = now - std::max(last_heard, excused_until_); silence > options.doubt()) {
    break_off(silence);
  }
}

}  // namespace weft::link::tcp
