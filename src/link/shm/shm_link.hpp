#pragma once

#include "link/link.hpp"
#include "link/network.hpp"
#include "link/shm/cross_memory.hpp"
#include "link/shm/pair.hpp"
#include "link/shm/shared_segment.hpp"
#include "os/shared_memory.hpp"

namespace weft::link::shm {

/// A link to a context on the same node: a ring each way. The socket only wakes the peer and tells of its death.
class ShmLink final : public Link, private CrossMemory::Notifier {
 public:
  struct Memory {
    const os::Descriptor& pair;
    const os::Descriptor& peer_segment;
    bool dialled;
  };

  /// Makes the memory for a new pair.
  static os::Descriptor create_pair();

  /// Throws if the memory cannot be mapped.
  ShmLink(PollScheduler& scheduler, Receiver& receiver, const Stream& stream, const Memory& memory);
  ~ShmLink() override;

  Room reserve(size_t bytes, uintptr_t origin) override;
  void commit(size_t bytes, Commit how) override;
  /// Those two for a frame of up to line_bytes, inline: `fill` writes it. False means only that reserve() has to be
  /// asked.
  static constexpr size_t line_bytes = sizeof RingMemory::Slot::bytes;
  template <typename Fill>
  bool try_send_line(size_t bytes, Stake stake, Fill fill) {
    const RingMemory::Slot* const slot = writer_.try_write_line(bytes, Stamp::flags_for(stake), fill);
    if (slot != nullptr) [[likely]] {
      on_committed(slot + 1);
    }
    return slot != nullptr;
  }

  /// The first half of a poll, inline: whether a frame has arrived.
  bool begin_poll(Stamp& stamp) {
    in_burst_ = false;
    return reader_.peek(stamp);
  }
  /// The line in which that frame starts.
  Bytes line() const { return {reader_.frame(), line_bytes}; }
  /// The second half, inline, for as long as `take` takes frames of one line. It stops early once `is_full()`. False if
  /// it has come to a frame that needs an ordinary poll.
  template <typename Take, typename IsFull>
  bool take_lines(Stamp stamp, Take take, IsFull is_full);

  Bulk* bulk() override { return &bulk_; }
  void close(Farewell farewell) override;
  bool owes() const override { return !is_peer_attached() && writer_.unconsumed().sends != 0; }
  uint64_t delivered() const override { return writer_.consumed(); }
  Unconfirmed unconfirmed() const override;
  void seal() override { bulk_.shut(); }
  bool has_unread() const override { return reader_.unread().sends != 0; }
  void wake_peer() override;

 private:
  void on_stream(uint64_t peer_received) override;
  bool poll() override;
  bool on_event(uint32_t events) override;
  bool tick(Time now) override;
  bool doze() override;
  bool is_dozing() const override;
  void notify() override {
    // PollScheduler::arm explains why this need not be a real fence.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (theirs_.bell.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      ring_bell();
    }
  }
  void await_reader() override { starve(); }
  bool is_connected() override { return stream_ && drain_socket(); }

  PairMemory& pair() const { return *reinterpret_cast<PairMemory*>(pair_mapping_.data()); }
  SegmentMemory& peer_segment() const { return *reinterpret_cast<SegmentMemory*>(segment_mapping_.data()); }
  Room reserve_large(size_t bytes, uintptr_t origin);
  Room starve();
  void stamp(size_t bytes, uint16_t flags);
  void stamp_pooled(size_t bytes, uint16_t flags);
  void on_committed(const RingMemory::Slot* next) {
    if (std::exchange(in_burst_, true)) {
      RingWriter::claim_after(next);
    }
    notify();
  }
  void ring_bell() noexcept;
  bool drain(Stamp stamp);
  void release_slots() {
    reader_.publish();
    if (theirs_.wants_room.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      announce_room();
    }
  }
  void announce_room();
  const std::byte* locate(Stamp stamp);
  bool deliver(Stamp stamp);
  bool drain_socket();
  bool has_peer_left() const { return hung_up_ || theirs_.farewell.load() != Farewell::none; }
  bool is_peer_attached() const { return theirs_.attached.load() != 0; }
  void finish_draining();

  os::Mapping pair_mapping_;
  os::Mapping segment_mapping_;
  Side& mine_;
  Side& theirs_;
  RingReader reader_;
  std::byte* pooled_slot_ = nullptr;  ///< The ring slot of a frame that is being written in the pool.
  bool starved_ = false;              ///< The last reserve found no room.
  bool stalled_ = false;              ///< The receiver has put off a frame.
  bool hung_up_ = false;
  bool owes_wake_up_ = false;  ///< The last one could not be written.
  bool in_burst_ = false;      ///< A frame has been sent since the last poll.
  RingWriter writer_;
  SharedSegment& segment_;
  Lease lease_{&writer_};
  CrossMemory bulk_;
  uint32_t bell_ = 0;
  pid_t peer_pid_;
  ErrorRun write_errors_;
  ErrorRun read_errors_;
};

template <typename Take, typename IsFull>
bool ShmLink::take_lines(Stamp stamp, Take take, IsFull is_full) {
  if (stalled_ || state_ != State::open) [[unlikely]] {
    return false;
  }
  idle_ = false;
  while (stamp.is_line() && take(Bytes(reader_.frame(), stamp.bytes()))) {
    reader_.advance(1);
    if (is_full() || !reader_.peek(stamp)) {
      release_slots();
      return true;
    }
    reader_.read_ahead();
  }
  return false;
}

}  // namespace weft::link::shm
