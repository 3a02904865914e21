#include "link/shm/shm_link.hpp"

#include <sodium.h>

#include <cerrno>

#include "link/poll_scheduler.hpp"

namespace weft::link::shm {
namespace {

static_assert(Link::whole_frame_bytes <= Stamp::inline_bytes_max, "any transfer can finish through the ring alone");

// Four lines: a window of 64 such frames fits the ring.
constexpr size_t ring_frame_bytes = 248;
// The reader copies one piece out while the writer copies the next one in. A long run needs fewer and larger ones.
constexpr size_t piece_bytes_min = size_t{16} << 10;
constexpr size_t piece_bytes_max = SegmentMemory::block_bytes - os::cache_line_bytes;
// The processor finds the rest of a frame by itself.
constexpr size_t claimed_bytes = 512;
constexpr size_t read_ahead_bytes = 4096;
constexpr int frames_a_poll = 64;

}  // namespace

os::Descriptor ShmLink::create_pair() {
  os::Descriptor memory = os::create_memory("weft-pair", sizeof(PairMemory));
  const os::Mapping mapping(memory, sizeof(PairMemory));
  randombytes_buf(mapping.data(), sizeof PairMemory::cookie);
  return memory;
}

ShmLink::ShmLink(PollScheduler& scheduler, Receiver& receiver, const Stream& stream, const Memory& memory)
    : Link(scheduler, receiver, Path::shm, SIZE_MAX),
      pair_mapping_(memory.pair, sizeof(PairMemory)),
      segment_mapping_(memory.peer_segment, sizeof(SegmentMemory)),
      mine_(pair().sides[memory.dialled ? 1 : 0]),
      theirs_(pair().sides[memory.dialled ? 0 : 1]),
      reader_(theirs_.ring, scheduler.options().ring_slots),
      writer_(mine_.ring, scheduler.options().ring_slots),
      segment_(SharedSegment::of(scheduler)),
      bulk_(pair(), memory.dialled ? 1 : 0, scheduler.options().cross_memory ? stream.neighbour().pid : 0,
            scheduler.network(), scheduler.options(), *this),
      bell_(segment_.assign_bell(*this)),
      peer_pid_(stream.neighbour().pid) {
  mine_.attached.store(1);
}

void ShmLink::on_stream(uint64_t /*peer_received*/) {
  scheduler_.activate(*this);
  scheduler_.keep_warm(*this);
}

ShmLink::~ShmLink() {
  bulk_.shut();
  bulk_.await_helper();
  std::optional<LateReader> reader;
  if (!has_peer_left()) {
    reader = {std::move(pair_mapping_), &theirs_, &mine_.ring, writer_.position(), peer_pid_};
  }
  segment_.release(lease_, std::move(reader));
  segment_.release_bell(bell_);
}

Room ShmLink::reserve(size_t bytes, uintptr_t origin) {
  pooled_slot_ = nullptr;
  if (bytes > ring_frame_bytes) [[unlikely]] {
    return reserve_large(bytes, origin);
  }
  std::byte* const frame = writer_.reserve(Stamp::slots_for(bytes));
  return frame != nullptr ? Room(frame, bytes) : starve();
}

[[gnu::noinline]] Room ShmLink::reserve_large(size_t bytes, uintptr_t origin) {
  std::byte* const slot = writer_.reserve(1);
  if (slot == nullptr) {
    return starve();
  }
  // A short last piece is not worth a frame of its own.
  const size_t pooled_bytes =
      bytes <= piece_bytes_min + 1024 ? bytes : std::clamp(bytes / 2, piece_bytes_min, piece_bytes_max);
  if (std::byte* const frame = segment_.reserve(lease_, pooled_bytes, origin % os::cache_line_bytes)) {
    for (size_t offset = 0; offset < std::min(pooled_bytes, claimed_bytes); offset += os::cache_line_bytes) {
      os::prefetch_for_write(frame + offset);
    }
    pooled_slot_ = slot;
    return {frame, pooled_bytes};
  }
  // Blocks that this ring holds will come free; those of other peers may not.
  const size_t piece = std::min(bytes, Stamp::inline_bytes_max);
  std::byte* const frame =
      lease_.blocks_held == 0 || piece == bytes ? writer_.reserve(Stamp::slots_for(piece)) : nullptr;
  return frame != nullptr ? Room(frame, piece) : starve();
}

[[gnu::noinline]] Room ShmLink::starve() {
  starved_ = true;
  if (mine_.wants_room.load(std::memory_order_relaxed) == 0) {
    scheduler_.activate(*this);  // Its next doze() then asks the reader to ring when there is room.
  }
  return {};
}

[[gnu::flatten]] void ShmLink::commit(size_t bytes, Commit how) {
  const uint16_t flags = Stamp::flags_for(how.stake);
  pooled_slot_ == nullptr ? stamp(bytes, flags) : stamp_pooled(bytes, flags);
}

[[gnu::noinline]] void ShmLink::stamp_pooled(size_t bytes, uint16_t flags) {
  const uint32_t offset = segment_.commit(lease_, bytes);
  std::memcpy(pooled_slot_, &offset, sizeof offset);
  stamp(bytes, flags | Stamp::pooled);
}

void ShmLink::stamp(size_t bytes, uint16_t flags) {
  writer_.commit(bytes, flags);
  on_committed(writer_.next_slot());
}

[[gnu::noinline]] void ShmLink::ring_bell() noexcept {
  if (const uint32_t bell = theirs_.bell.exchange(0); bell != 0 && peer_segment().ring(bell - 1)) {
    wake_peer();
  }
}

// EAGAIN is no error, since a full socket already holds wake-ups. Nor is a hang-up, which the next read reports.
void ShmLink::wake_peer() {
  std::byte any{};
  const iovec part{&any, 1};
  const os::Io io = stream_ ? stream_->write({&part, 1}) : os::Io();
  owes_wake_up_ = io.error != 0 && io.error != EAGAIN && !io.is_hang_up();
  if (owes_wake_up_) [[unlikely]] {
    note_error(write_errors_, "write to", io.error);
    scheduler_.keep_warm(*this);
  } else {
    write_errors_.on_success();
  }
}

bool ShmLink::poll() {
  Stamp stamp;
  return begin_poll(stamp) && drain(stamp);
}

[[gnu::noinline, gnu::flatten]] bool ShmLink::drain(Stamp stamp) {
  int delivered = 0;
  stalled_ = false;
  while (deliver(stamp) && ++delivered < frames_a_poll && reader_.peek(stamp)) {
    reader_.read_ahead();
  }
  release_slots();
  return delivered != 0;
}

[[gnu::noinline]] void ShmLink::announce_room() {
  if (theirs_.wants_room.exchange(0) != 0) {
    notify();
  }
}

// Where a frame lies that is not simply in the ring. If that is nowhere, this ends the session.
[[gnu::noinline]] const std::byte* ShmLink::locate(Stamp stamp) {
  uint32_t offset = 0;
  std::memcpy(&offset, reader_.frame(), sizeof offset);
  if (stamp.has(Stamp::pooled) && size_t{offset} + stamp.bytes() <= peer_segment().pool.size()) {
    const std::byte* const frame = peer_segment().pool.data() + offset;
    for (size_t line = 0; line < std::min(stamp.bytes(), read_ahead_bytes); line += os::cache_line_bytes) {
      __builtin_prefetch(frame + line);
    }
    return frame;
  }
  end(Failure::of(EPROTO, "it wrote a frame that lies outside its shared memory"));
  return nullptr;
}

bool ShmLink::deliver(Stamp stamp) {
  const bool is_in_ring = !stamp.has(Stamp::pooled) && stamp.bytes() <= Stamp::inline_bytes_max;
  const std::byte* const frame = is_in_ring ? reader_.frame() : locate(stamp);
  if (state_ != State::open) [[unlikely]] {
    return false;
  }
  if (!receiver_.on_frame({frame, stamp.bytes()}, 0)) [[unlikely]] {
    stalled_ = true;
    scheduler_.keep_warm(*this);
    return false;
  }
  reader_.advance(stamp.slots());
  return true;
}

bool ShmLink::drain_socket() {
  std::array<std::byte, 256> wake_ups;
  const iovec part{wake_ups.data(), wake_ups.size()};
  const os::Io io = hung_up_ ? os::Io() : stream_->read({&part, 1});
  hung_up_ |= io.is_hang_up();
  if (io.error != 0 && io.error != EAGAIN && !hung_up_) [[unlikely]] {
    note_error(read_errors_, "read", io.error);
  } else {
    read_errors_.on_success();
  }
  return !hung_up_;
}

bool ShmLink::on_event(uint32_t /*events*/) {
  scheduler_.activate(*this);
  if (drain_socket() && !has_peer_left()) {
    poll();
    // Answer the writer's request for room even if nothing was read. It asks only once, until the flag is cleared.
    announce_room();
    return true;  // Even without a frame: the wake-up is spent, so whoever sleeps next has to ask for another.
  }
  watch_ = {};
  if (hung_up_) {
    bulk_.forget_process();
  }
  finish_draining();
  return true;
}

// What the peer wrote before it went is still good. It cannot be more than a ring's worth.
void ShmLink::finish_draining() {
  for (uint32_t round = 0; round <= RingMemory::slots_max / frames_a_poll; ++round) {
    poll();
  }
  if (stalled_) {
    return;
  }
  // A peer that has set neither `farewell` nor `gone` has died. One that has set only `gone` is alive: it has hung up
  // in reply to this side's farewell, or has given up the session.
  const Farewell farewell = theirs_.farewell.load();
  if (farewell != Farewell::none || (is_peer_attached() && theirs_.gone.load() == 0)) {
    on_farewell(farewell);
  } else if (is_peer_attached() && mine_.farewell.load() != Farewell::none) {
    end({});
  } else {
    end(Failure::of(ECONNRESET,
                    is_peer_attached() ? "it has given up the session" : "it hung up during the handshake"));
  }
}

bool ShmLink::tick(Time /*now*/) {
  if (owes_wake_up_) {
    wake_peer();
  }
  if (has_peer_left()) {
    finish_draining();
  }
  return stalled_ || owes_wake_up_;
}

// A peer that lives reads the ring to its end, also after this side has gone.
Unconfirmed ShmLink::unconfirmed() const {
  return has_peer_left() || theirs_.gone.load() != 0 || !is_peer_attached() ? writer_.unconsumed() : Unconfirmed();
}

bool ShmLink::doze() {
  bool news = mine_.bell.exchange(bell_ + 1) == 0;
  if (std::exchange(starved_, false) && mine_.wants_room.exchange(1) == 0) {
    wake_peer();  // Its application may be computing; its service thread will make room.
    news = true;
  }
  return news;
}

bool ShmLink::is_dozing() const { return mine_.bell.load() != 0 && !stalled_; }

void ShmLink::close(Farewell farewell) {
  // The link ends when the peer hangs up in return, so that it cannot go on writing into a ring that nobody reads.
  mine_.farewell.store(farewell);
  wake_peer();
}

}  // namespace weft::link::shm
