#include "link/tcp/tcp_link.hpp"

#include <sodium.h>

#include <cassert>
#include <cerrno>

#include "link/poll_scheduler.hpp"
#include "link/tcp/record_stream.hpp"
#include "os/cpu.hpp"
#include "os/error.hpp"

namespace weft::link::tcp {
namespace {

// Below this, a copy is cheaper than the acknowledgement that a loan has to wait for.
constexpr size_t borrow_bytes = (size_t{32} << 10) + 1;
constexpr size_t body_bytes_max = size_t{1} << 20;
// Frames are held back until this many bytes wait, because a larger write costs less for each byte.
constexpr size_t held_bytes_max = size_t{240} << 10;
// Prefix::received has 32 bits.
constexpr uint64_t unacknowledged_bytes_max = uint64_t{1} << 30;
// An acknowledgement waits this many ticks for a frame to ride on.
constexpr int ticks_until_acknowledgement = 3;
// A bare acknowledgement is not itself acknowledged at once, but the peer keeps it queued until it is. So after this
// many bytes of them, this side sends an acknowledgement.
constexpr uint64_t untold_bytes_max = 1024;
constexpr int reads_a_poll = 16;

}  // namespace

TcpLink::TcpLink(PollScheduler& scheduler, Receiver& receiver, RailTable& rails, Reach reach)
    : Link(scheduler, receiver, Path::tcp, borrow_bytes),
      reader_(scheduler.staging()),
      rails_(rails),
      reach_(reach),
      silence_watch_(scheduler.network().now(), reach != Reach::never) {
  state_ = State::broken;
}

// A plain close would tell the peer that everything has been read.
TcpLink::~TcpLink() {
  update_counts();
  if (stream_ && (stalled_ || stream_->holds_input())) {
    stream_->reset_on_close();
  }
}

Room TcpLink::reserve(size_t bytes, uintptr_t /*origin*/) {
  const Options& options = scheduler_.options();
  if (queue_.unsent_bytes() >= options.tcp_unsent_bytes || queue_.copied_bytes() >= options.tcp_copied_bytes ||
      queue_.end() - queue_.acknowledged() >= unacknowledged_bytes_max) [[unlikely]] {
    return {};
  }
  bytes = std::min(bytes, Prefix::frame_bytes_max);
  reserved_ = queue_.reserve(sizeof(Prefix) + bytes + os::cache_line_bytes);
  return reserved_ != nullptr ? Room(reserved_ + sizeof(Prefix), bytes) : Room();
}

void TcpLink::append(Prefix::Kind kind, size_t frame_bytes, Bytes body) {
  assert(reserved_ != nullptr && frame_bytes <= Prefix::frame_bytes_max);
  // Some processors copy fifteen times slower to a place just past the source's offset in a page. The kernel's copy of
  // a write often starts a page, so a body that the kernel copies is given the alignment of its source.
  const size_t body_offset = queue_.unsent_bytes() + sizeof(Prefix) + frame_bytes;
  const size_t padding_bytes = body.empty() || is_encrypted_
                                   ? 0
                                   : (reinterpret_cast<uintptr_t>(body.data()) - body_offset) % os::cache_line_bytes;
  std::fill_n(reserved_ + sizeof(Prefix) + frame_bytes, padding_bytes, std::byte{});
  const Prefix prefix{kind, static_cast<uint8_t>(padding_bytes), static_cast<uint16_t>(frame_bytes),
                      static_cast<uint32_t>(body.size()), static_cast<uint32_t>(reader_.taken())};
  std::memcpy(reserved_, &prefix, sizeof prefix);
  queue_.append(sizeof prefix + frame_bytes + padding_bytes);
  acknowledged_to_peer_ = reader_.taken();
  ticks_owing_ = 0;
}

void TcpLink::commit(size_t bytes, Commit how) {
  append(Prefix::Kind::frame, bytes, {});
  last_owed_end_ = how.stake != Stake::none ? queue_.end() : last_owed_end_;
  if (how.stake >= Stake::completed) {
    queue_.mark(how.stake);
  }
  dispatch(how.more);
}

size_t TcpLink::commit_lending(size_t bytes, Bytes body, Commit how) {
  body = body.first(std::min(body.size(), body_bytes_max));
  append(Prefix::Kind::frame, bytes, body);
  queue_.lend(body);
  last_owed_end_ = how.stake != Stake::none ? queue_.end() : last_owed_end_;
  changeable_end_ = how.may_change ? queue_.end() : changeable_end_;
  dispatch(false);
  return body.size();
}

bool TcpLink::return_loans() {
  const bool has_copied = queue_.copy_loans();
  if (!has_copied) {
    suspend();
  }
  return has_copied;
}

// The first frame since the last poll leaves at once. The others wait for each other until the next poll or tick.
void TcpLink::dispatch(bool more) {
  last_frame_end_ = queue_.end();
  if ((!in_burst_ && !more) || queue_.unsent_bytes() >= held_bytes_max) {
    write();
  } else {
    scheduler_.hurry();
  }
  if (!std::exchange(in_burst_, true)) {
    scheduler_.hold(*this);
    scheduler_.keep_warm(*this);
    scheduler_.heat(*this);
  }
}

bool TcpLink::send_control(Prefix::Kind kind) {
  reserved_ = queue_.reserve(sizeof(Prefix));
  if (reserved_ == nullptr) {
    return false;
  }
  append(kind, 0, {});
  write();
  return true;
}

void TcpLink::flush() {
  in_burst_ = false;
  if (!owes_prompt_acknowledgement() || !send_control(Prefix::Kind::acknowledgement)) {
    write();
  }
}

// The peer keeps what it has sent, and stops when that is too much.
bool TcpLink::owes_prompt_acknowledgement() const {
  return ticks_owing_ != 0 && !reader_.is_in_body() &&
         reader_.taken() - acknowledged_to_peer_ >= scheduler_.options().tcp_copied_bytes / 32;
}

// Stripes begin only where the main connection has finished its records.
void TcpLink::write() {
  copies_text_ = damage_.has_peer_seen_any() || queue_.acknowledged() < changeable_end_;
  const bool wants_stripes = striper_ && state_ == State::open && striper_->takes_unsent();
  const uint64_t end = wants_stripes ? queue_.written() + stream_->committed_bytes() : queue_.end();
  while (queue_.written() != end && stream_ && rail_ != nullptr && !blocked_ && !write_failed_) {
    std::array<iovec, 32> parts;
    const os::Io io = queue_.has_lost_from(queue_.written())
                          ? os::Io{.error = EFAULT}
                          : stream_->write(std::span(parts).first(queue_.gather(queue_.written(), end, parts)));
    if (io.error != 0) [[unlikely]] {
      on_write_error(io);
      return;
    }
    queue_.wrote(io.bytes);
    rail_->sent_bytes += io.bytes;
    write_errors_.on_success();
  }
  if (wants_stripes && queue_.written() == end) [[unlikely]] {
    write_stripes();
  }
}

void TcpLink::on_write_error(os::Io io) {
  if (io.error == EFAULT) {
    end(Failure::of(EFAULT, "a buffer that was being sent to it cannot be read"));
  } else if (io.error != EAGAIN && !io.is_hang_up()) {
    note_error(write_errors_, "write to", io.error);
  }
  write_put_off_ = io.is_transient();
  write_failed_ = io.broken();
  if (!write_put_off_) {
    blocked_ = true;
    watch_stream();
    write_failed_ |= !watch_.change(EPOLLIN | EPOLLOUT);
    scheduler_.expect_events();
  }
  if (write_put_off_ || write_failed_) {
    scheduler_.keep_warm(*this);
    scheduler_.hurry();
  }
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
    farewell_end_ = queue_.end();
  } else {
    scheduler_.keep_warm(*this);
  }
}

bool TcpLink::on_event(uint32_t events) {
  scheduler_.on_socket_event(*this);
  const bool unblocked = (events & EPOLLOUT) != 0 && std::exchange(blocked_, false);
  if (unblocked) {
    watch_.change(EPOLLIN) ? write() : break_off(BreakCause::main);
  }
  if ((events & ~uint32_t{EPOLLOUT}) != 0 && poll()) {
    scheduler_.heat(*this);
    return true;
  }
  return unblocked;
}

bool TcpLink::poll() {
  if (state_ != State::open || stalled_ || leaves_body() || (read_once() == 0 && !holds_input())) {
    return false;
  }
  // The rest of a large payload is likely to be there already.
  for (int reads = 1;
       reader_.is_in_body() && state_ == State::open && reads < reads_a_poll && !leaves_body() && read_once() != 0;
       ++reads) {
  }
  while (holds_input() && state_ == State::open && !stalled_ && read_once() != 0) {
  }
  if (owes_prompt_acknowledgement()) {
    scheduler_.hold(*this);  // Until the end of this poll, in which an answer may leave that it can ride on.
  }
  return true;
}

// A socket that has failed is read to its end at once.
bool TcpLink::leaves_body() {
  return reader_.is_in_body() && receiver_.body().is_temporary() && !write_failed_ && !holds_input() &&
         scheduler_.leaves_payload();
}

os::Io TcpLink::read_main(std::span<const iovec> parts) {
  const os::Io io = stream_->read(parts);
  rail_->received_bytes += io.bytes;
  rail_->damaged += io.error == EBADMSG ? 1 : 0;
  return io;
}

size_t TcpLink::read_once() {
  const bool was_in_body = reader_.is_in_body();
  const FrameReader::Plan plan = reader_.plan_read(receiver_);
  const auto parts = std::span(plan).last(plan[0].iov_len != 0 ? 2 : 1);
  const os::Io io = inbound_ ? read_next(parts) : read_main(parts);
  if (io.error != 0 && io.error != EAGAIN) [[unlikely]] {
    on_read_error(io);
    return 0;
  }
  read_errors_.on_success();
  if (io.bytes == 0) {
    return 0;
  }
  read_bytes_ += io.bytes;
  reader_.on_read(plan, io.bytes, receiver_);
  if (was_in_body && reader_.taken() != acknowledged_to_peer_) {
    owe_acknowledgement();
  }
  deliver();
  if (ticks_owing_ != 0 || reader_.taken() - acknowledged_to_peer_ >= untold_bytes_max) {
    owe_acknowledgement();
    scheduler_.keep_warm(*this);
  }
  return io.bytes;
}

void TcpLink::deliver() {
  while (!reader_.is_empty() && state_ != State::ended) {
    if (reader_.is_in_body()) {
      owe_acknowledgement();
      reader_.take_body(receiver_.body());
    } else if (!deliver_frame()) {
      break;
    }
  }
  if (state_ == State::ended && (!reader_.is_empty() || holds_input()) && failure() && !is_peer_dead()) {
    suspend();  // The reset keeps the peer from thinking that the rest was read.
  } else if (!reader_.keep_rest()) {
    break_off(BreakCause::choice);
  }
}

bool TcpLink::deliver_frame() {
  const std::optional<Prefix> prefix = reader_.prefix();
  if (!prefix) {
    return false;
  }
  // A frame that is sent again after a break repeats an old count.
  const auto news = static_cast<int32_t>(prefix->received - static_cast<uint32_t>(queue_.acknowledged()));
  if (prefix->kind < Prefix::Kind::frame || prefix->kind > Prefix::Kind::exit ||
      prefix->frame_bytes > Prefix::frame_bytes_max ||
      (news > 0 && !queue_.acknowledge(queue_.acknowledged() + static_cast<uint64_t>(news)))) {
    end(Failure::of(EPROTO, "it sent bytes that are not a frame"));
    return false;
  }
  const std::optional<Bytes> frame = reader_.frame(*prefix);
  if (!frame) {
    return false;
  }
  if (prefix->kind == Prefix::Kind::frame) {
    stalled_ = !receiver_.on_frame(*frame, prefix->body_bytes);
    owe_acknowledgement();
    if (stalled_) {
      return false;
    }
  }
  reader_.take_frame(*prefix);
  if (prefix->kind > Prefix::Kind::acknowledgement) [[unlikely]] {
    on_control(prefix->kind);
  }
  if (farewell_ != Farewell::none) [[unlikely]] {
    say_farewell();
  } else if (queue_.acknowledged() >= farewell_end_) [[unlikely]] {
    end({});
  }
  return true;
}

void TcpLink::on_control(Prefix::Kind kind) {
  send_control(Prefix::Kind::acknowledgement);
  if (kind != Prefix::Kind::query) {
    on_farewell(kind == Prefix::Kind::goodbye ? Farewell::closed : Farewell::exited);
  }
}

void TcpLink::on_read_error(os::Io io) {
  // A process that dies with bytes unread sends a reset. After a plain end of stream, it had read all that reached it.
  if (io.error == os::Io::end_of_stream && !write_failed_ && !has_stripes_under_way()) {
    read_by_peer_ = queue_.written() - std::min<uint64_t>(queue_.written(), stream_->unacknowledged_bytes());
  }
  if (io.error == EBADMSG) {
    damage_.on_damage(scheduler_.network().now(), reader_.taken());
  } else if (!io.is_hang_up()) {
    note_error(read_errors_, "read", io.error);
  }
  if (io.error == EFAULT) {
    suspend();
    end(Failure::of(EFAULT, "a buffer that was receiving from it cannot be written"));
  } else if (io.error == EPROTO) {
    end(Failure::of(EPROTO, "it sent stripes that do not fit together"));
  } else if (farewell_end_ != UINT64_MAX && io.is_hang_up()) {
    end({});
  } else if (io.broken()) {
    break_off(io.is_hang_up() ? BreakCause::hang_up : inbound_ ? BreakCause::lane : BreakCause::main);
  }
}

void TcpLink::break_off(BreakCause cause, Duration silence) {
  silence_ = silence;
  suspend(cause);
  scheduler_.report(*this);
}

void TcpLink::update_counts() {
  if (stream_ && rail_ != nullptr) {
    rail_->count_retransmissions(stream_->health().retransmissions, retransmissions_);
  }
}

Resumption TcpLink::suspend(BreakCause cause) {
  update_counts();
  retransmissions_ = 0;
  if (stream_) {
    stream_->reset_on_close();
  }
  if (state_ == State::open) {
    cause_ = cause;
    suspect_ = rail_;
    rail_->breaks += cause == BreakCause::main ? 1 : 0;
  }
  if (striper_) {
    striper_->on_break();
  }
  if (inbound_) {
    inbound_->close_all();
  }
  watch_ = {};
  stream_.reset();
  reader_.drop_rest();
  read_bytes_ = reader_.taken();
  stalled_ = false;
  state_ = state_ == State::ended ? State::ended : State::broken;
  return {reader_.taken(), damage_.run(reader_.taken()), cause_};
}

// A side that gives up one connection resets them all. So a reset says nothing about its rail, unless neither side has
// a cause of its own.
void TcpLink::count_break(const RailCounts& successor, BreakCause peers_cause) {
  const BreakCause cause = cause_ == BreakCause::hang_up ? peers_cause : cause_;
  if (cause_ == BreakCause::hang_up && cause <= BreakCause::main) {
    ++(cause == BreakCause::main ? rail_ : suspect_)->breaks;
  }
  is_back_on_failed_rail_ = rail_ == &successor && cause == BreakCause::main;
  if (rail_ != &successor && cause != BreakCause::choice) {
    ++rail_->failovers;
  }
}

RailCounts& TcpLink::count_connection(const Stream& stream) {
  return rails_.on_connection(stream.local_address().ip,
                              [&](const os::Ip& ip) { return scheduler_.network().interface_with(ip); });
}

std::unique_ptr<Stream> TcpLink::stream_of(Socket socket) {
  if (!socket.secrets) {
    return std::move(socket.stream);
  }
  return std::make_unique<RecordStream>(std::move(socket.stream), *socket.secrets, scheduler_.record_workspace(),
                                        scheduler_.options(), copies_text_);
}

void TcpLink::resume(Socket socket, const Resumption& theirs) try {
  is_encrypted_ = socket.secrets.has_value();
  damage_.on_resume(reader_.taken(), theirs.damage_run);
  if (damage_.is_hopeless()) {
    end(Failure::of(EBADMSG, damage_reason));
    return;
  }
  RailCounts& rail = count_connection(*socket.stream);
  if (rail_ != nullptr) {
    count_break(rail, theirs.cause);
    ++rail.resumes;
  }
  rail_ = &rail;
  cause_ = BreakCause::choice;
  take_stream(stream_of(std::move(socket)), theirs.received);
} catch (const std::exception& error) {
  os::code_of(error) == EIO ? end(Failure::of(EIO, error.what())) : break_off(BreakCause::choice);
}

void TcpLink::on_stream(uint64_t peer_received) {
  if (!queue_.acknowledge(peer_received)) {
    end(Failure::of(EPROTO, "it resumed the session at a byte that was never sent"));
    return;
  }
  queue_.rewind();
  written_at_tick_ = queue_.written();
  stall_watch_ = {};
  state_ = State::open;
  blocked_ = write_failed_ = false;
  read_by_peer_ = 0;
  silence_watch_.on_new_socket(scheduler_.network().now());
  scheduler_.keep_warm(*this);
  scheduler_.heat(*this);
  write();
  say_farewell();
}

bool TcpLink::tick(Time now) {
  if (std::exchange(stalled_, false)) {
    reader_.replay();
    deliver();
  }
  if (holds_input()) {
    poll();
  }
  // What arrived before a write failed is read first, since it may hold a farewell.
  if (write_failed_ && state_ == State::open && !poll() && !stalled_ && state_ == State::open) {
    break_off(BreakCause::hang_up);
  }
  if (std::exchange(write_put_off_, false)) {
    write();
  }
  say_farewell();
  if (ticks_owing_ != 0 && ++ticks_owing_ > ticks_until_acknowledgement) {
    send_control(Prefix::Kind::acknowledgement);
  }
  if (delivered() < last_frame_end_) {
    silence_watch_.on_unacknowledged(now, queue_.acknowledged(), last_frame_end_);
  }
  const bool has_lanes = tend_lanes(now);
  const bool may_stall = watch_for_stall(now);
  const bool must_retry =
      write_put_off_ || (write_failed_ && state_ == State::open) || (farewell_ != Farewell::none && !owes());
  return state_ != State::ended && (stalled_ || ticks_owing_ != 0 || in_burst_ || must_retry || has_lanes || may_stall);
}

// With no other address to try, the kernel's own retries do as well as a new socket would.
bool TcpLink::watch_for_stall(Time now) {
  if (reach_ != Reach::several_addresses || state_ != State::open || delivered() >= last_frame_end_) {
    return false;
  }
  if (stall_watch_.is_due(now)) {
    const os::Health health = stream_->health();
    if (const Duration stall = stall_watch_.look(now, health, scheduler_.options()); stall != Duration::zero()) {
      break_off(BreakCause::main, stall);
    }
    return health.unacknowledged_bytes != 0;
  }
  return true;
}

// The peer may be stopped. Or else the last frames, or their acknowledgement, have been cut out of the stream, and only
// a later record can show that.
void TcpLink::expose_loss() {
  const bool is_flushed = queue_.unsent_bytes() == 0 && stream_->unacknowledged_bytes() == 0;
  stream_->expose_loss();
  if (striper_) {
    striper_->outbound.expose_loss();
  }
  if (is_encrypted_ && is_flushed) {
    send_control(Prefix::Kind::query);
  }
}

// A socket in doubt is dropped rather than judged: the kernel's retries are too far apart to keep to the timeout. The
// attempts to replace it then tell a silent host from one whose process is merely stopped.
void TcpLink::check_health(Time now) {
  if (std::exchange(end_at_last_check_, queue_.end()) == queue_.end()) {
    queue_.shrink();
  }
  const Options& options = scheduler_.options();
  silence_watch_.on_check(now, options);
  if (state_ != State::open) {
    return;
  }
  if (inbound_) {
    inbound_->close_silent(options.keepalive() + options.doubt());
  }
  const uint64_t waiting_at = queue_.acknowledged() < last_frame_end_ ? queue_.acknowledged() : UINT64_MAX;
  if (std::exchange(waiting_at_last_check_, waiting_at) == waiting_at && waiting_at != UINT64_MAX) {
    expose_loss();
  }
  if (state_ != State::open) {
    return;
  }
  const os::Health health = stream_->health();
  rail_->count_retransmissions(health.retransmissions, retransmissions_);
  if (const Duration silence = silence_watch_.measure(now, health, options); silence > options.doubt()) {
    break_off(BreakCause::main, silence);
  }
}

os::Io TcpLink::read_next(std::span<const iovec> parts) {
  os::Io io = inbound_->read(read_bytes_, parts);
  if (io.error != EAGAIN) {
    return io;
  }
  io = read_main(parts);
  if (io.error == EAGAIN) {
    const int error = inbound_->read_ahead(read_bytes_);
    return error != 0 ? os::Io{.error = error} : io;
  }
  // What has arrived on the lanes is still good. The main connection gives its error only once.
  if (io.is_hang_up()) {
    inbound_->suspect_all();
    if (const os::Io rest = inbound_->read(read_bytes_, parts); rest.bytes != 0) {
      write_failed_ = true;
      return rest;
    }
  }
  return io;
}

bool TcpLink::on_lane_readable() {
  scheduler_.expect_events();
  return poll();
}

bool TcpLink::on_lane_writable() {
  close_spent_lanes();
  write();
  return true;
}

void TcpLink::write_stripes() {
  if (const int error = striper_->outbound.write(); error != 0) {
    on_write_error({.error = error});
  } else {
    write_errors_.on_success();
  }
  scheduler_.expect_events();
  scheduler_.keep_warm(*this);
}

void TcpLink::close_spent_lanes() {
  if (OutboundLane* const failed = striper_->outbound.close_spent()) {
    // The acknowledgement of its stripes, or a farewell, may have come before the lane's end.
    while (poll() && striper_->outbound.close_spent() == failed) {
    }
    if (failed->is_open() && farewell_end_ != UINT64_MAX && !failed->has_stalled) {
      end({});  // As on the main connection, a hang-up answers the farewell.
    } else if (state_ == State::open && failed->is_open()) {
      RailCounts& rail = failed->rail;
      rail.breaks += failed->has_stalled ? 1 : 0;
      rail.failovers += failed->has_stalled && &rail != rail_ ? 1 : 0;
      break_off(failed->has_stalled ? BreakCause::lane : BreakCause::hang_up);
      suspect_ = &rail;
    }
  }
}

// If both sides asked in step, each answer would be one more stripe to ask about.
void TcpLink::ask_for_acknowledgement(Time now) {
  if (now >= next_query_) {
    next_query_ = now + 50ms + 1ms * randombytes_uniform(200);
    send_control(Prefix::Kind::query);
  }
}

bool TcpLink::tend_lanes(Time now) {
  if (state_ != State::open) {
    return false;
  }
  LaneBudget& budget = scheduler_.network().lane_budget;
  if (inbound_) {
    inbound_->prune();
    if (inbound_->is_idle()) {
      inbound_.reset();
    } else if (inbound_->size() != 0 && budget.is_short(now)) {
      break_off(BreakCause::choice);  // Only a break takes lanes from their sender with nothing lost.
      return false;
    }
  }
  const Options& options = scheduler_.options();
  const bool has_bulk =
      queue_.written() - std::exchange(written_at_tick_, queue_.written()) >= options.striped_bytes_min;
  if (!striper_ && has_bulk && options.streams_max > 1 && reach_ != Reach::never) {
    striper_.reset(new (std::nothrow) Striper(queue_, options, budget));
  }
  if (!striper_ || (striper_->is_idle() && !has_bulk && !blocked_)) {
    return inbound_ != nullptr;
  }
  striper_->tick(now, *stream_);
  close_spent_lanes();
  if (state_ == State::open) {
    striper_->is_winding_down() && queue_.unsent_bytes() == 0 && !has_bulk ? ask_for_acknowledgement(now) : write();
  }
  if (striper_->wants_lanes()) {
    scheduler_.report(*this);
  }
  return true;
}

void TcpLink::add_outbound_lane(Socket socket, Striper::Order order) try {
  std::unique_ptr<Stream> stream = stream_of(std::move(socket));
  RailCounts& rail = count_connection(*stream);
  striper_->on_lane(order.rail_index, *this, {std::move(stream), std::move(order.permit), &rail}, scheduler_.poller());
  scheduler_.keep_warm(*this);
  write();
} catch (const std::exception&) {
  striper_->on_no_lane(order.rail_index, scheduler_.network().now());
}

void TcpLink::add_inbound_lane(Socket socket, LaneBudget::Permit permit) {
  std::unique_ptr<Stream> stream = stream_of(std::move(socket));
  RailCounts& rail = count_connection(*stream);
  if (!inbound_) {
    inbound_ = std::make_unique<InboundLanes>();
  }
  inbound_->add(*this, {std::move(stream), std::move(permit), &rail}, scheduler_.poller());
  scheduler_.keep_warm(*this);
  scheduler_.expect_events();
}

}  // namespace weft::link::tcp
