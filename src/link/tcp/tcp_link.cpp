// The life of a TCP session: its timers, its breaks and its end.
#include "link/tcp/tcp_link.hpp"

#include <cerrno>

#include "link/rota.hpp"

namespace weft::link::tcp {
namespace {

// Below this, a copy is cheaper than the acknowledgement that a loan has to wait for.
constexpr size_t borrow_bytes = (size_t{32} << 10) + 1;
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

bool TcpLink::on_event(uint32_t events) {
  const bool unblocked = (events & EPOLLOUT) != 0 && std::exchange(blocked_, false);
  if (unblocked) {
    watch_.change(EPOLLIN) ? write() : break_off();
  }
  if ((events & ~uint32_t{EPOLLOUT}) != 0 && poll()) {
    rota_.heat(*this);
    return true;
  }
  return unblocked;
}

void TcpLink::close(Farewell farewell) {
  farewell_ = farewell;
  if (owes()) {
    send_control(Prefix::Kind::query);
  }
  say_farewell();
}

// The peer drops its socket when it reads the farewell, and its last acknowledgement may go down with that. So the
// farewell waits until nothing that matters is unacknowledged.
void TcpLink::say_farewell() {
  if (farewell_ == Farewell::none || owes()) {
    return;
  }
  if (send_control(farewell_ == Farewell::closed ? Prefix::Kind::goodbye : Prefix::Kind::exit)) {
    farewell_ = Farewell::none;
    goodbye_end_ = queue_.end();
  } else {
    rota_.keep_warm(*this);
  }
}

void TcpLink::on_read_error(os::Io io) {
  // A process that dies with bytes unread sends a reset. After a plain end of stream, it had read all that reached it.
  if (io.error == os::Io::end_of_stream && !write_failed_) {
    read_by_peer_ = queue_.written() - std::min<uint64_t>(queue_.written(), stream_->health().unacknowledged_bytes);
  }
  if (!io.is_hang_up()) {
    note_error(read_errors_, "read", io.error, network_.now());
  }
  if (io.error == EFAULT) {
    dropped_input_ = true;
    end(Failure::of(EFAULT, "a buffer that was receiving from it cannot be written"));
  } else if (goodbye_end_ != UINT64_MAX && io.is_hang_up()) {
    end({});
  } else if (io.broken()) {
    break_off();
  }
}

void TcpLink::on_write_error(os::Io io) {
  if (io.error == EFAULT) {
    end(Failure::of(EFAULT, "a buffer that was being sent to it cannot be read"));
  } else if (io.error != EAGAIN && !io.is_hang_up()) {
    note_error(write_errors_, "write to", io.error, network_.now());
  }
  write_put_off_ = io.is_transient();
  write_failed_ = io.broken();
  if (!write_put_off_) {
    blocked_ = true;
    watch_stream();
    write_failed_ |= !watch_.change(EPOLLIN | EPOLLOUT);
    rota_.expect_events();
  }
  if (write_put_off_ || write_failed_) {
    rota_.keep_warm(*this);
    rota_.hurry();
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
  say_farewell();
}

bool TcpLink::tick(Time now) {
  if (std::exchange(stalled_, false)) {
    copy_bytes(staging_.data(), unparsed_.data(), unparsed_.size());
    parse(staging_.first(unparsed_.size()));
  }
  // What arrived before a write failed is read first, since it may hold a farewell.
  if (write_failed_ && state_ == State::open && !poll() && !stalled_ && state_ == State::open) {
    break_off();
  }
  if (std::exchange(write_put_off_, false)) {
    write();
  }
  say_farewell();
  if (ticks_owing_ != 0 && ++ticks_owing_ > ticks_until_acknowledgement) {
    send_control(Prefix::Kind::acknowledgement);
  }
  if (delivered() < last_frame_end_ && (waiting_since_ == os::never || queue_.acknowledged() >= waited_for_)) {
    waiting_since_ = now;
    waited_for_ = last_frame_end_;
  }
  const bool must_retry =
      write_put_off_ || (write_failed_ && state_ == State::open) || (farewell_ != Farewell::none && !owes());
  return state_ != State::ended && (stalled_ || ticks_owing_ != 0 || in_burst_ || must_retry);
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
