// What the machine can do inside a node, with no library in the way.

#include <fmt/core.h>
#include <sched.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>

#include "cli/bench/exercise.hpp"
#include "cli/bench/payload.hpp"

namespace weft::cli::bench {
namespace {

/// Two threads pass messages through a ring for each direction, copying in and out. A slot starts with the word
/// that its reader polls, so a message of up to 56 bytes is one cache line.
class SharedLines final : public BareExercise {
 public:
  explicit SharedLines(const Seat& seat)
      : BareExercise(seat.team),
        seat_(seat),
        payload_(seat.trial.size),
        window_(window_of(seat.trial)),
        own_(seat.trial.size, 1),
        outgoing_(seat.trial.size + sizeof(uint64_t), ring_slots) {
    // Each thread has its own table of the slots, since the other's objects are in cache lines that it writes to.
    Ring ring{};
    for (size_t slot = 0; slot < ring_slots; ++slot) {
      ring.at(slot) = outgoing_[slot];
    }
    incoming_ = unpack<Ring>(team_.share(pack(ring)).at(1 - team_.rank()));
  }

  Sample lead(Pass pass) override {
    const auto start = Clock::now();
    for (uint64_t step = 0; step < pass.steps; ++step) {
      send(1, window_ == 0);
      take(std::max<size_t>(window_, 1), true);
    }
    const auto operations = window_ == 0 ? operations_in_round_trips(seat_.trial, pass.steps) : pass.steps * window_;
    return {seconds_since(start), operations};
  }

  void follow(Pass pass) override {
    for (uint64_t step = 0; step < pass.steps; ++step) {
      take(1, window_ == 0);
      send(std::max<size_t>(window_, 1), true);
    }
  }

 private:
  /// Crossing time depends on a line's address, so even a ping-pong moves through many.
  static constexpr size_t ring_slots = rate_window;
  using Ring = std::array<std::byte*, ring_slots>;

  static std::atomic_ref<uint64_t> flag_of(std::byte* slot) {
    return std::atomic_ref(*reinterpret_cast<uint64_t*>(slot));
  }

  /// A fixed length lets the compiler inline the copy of the smallest messages.
  void copy(std::byte* to, const std::byte* from) const {
    if (payload_.size() <= sizeof(uint64_t)) {
      std::memcpy(to, from, sizeof(uint64_t));
    } else {
      std::memcpy(to, from, payload_.size());
    }
  }

  void send(size_t messages, bool with_payload) {
    for (; messages > 0; --messages) {
      auto* const slot = outgoing_[++sent_ % ring_slots];
      if (with_payload) {
        payload_.write(own_[0], sent_, false);
        copy(slot + sizeof(uint64_t), own_[0]);
      }
      flag_of(slot).store(sent_, std::memory_order_release);
    }
  }

  void take(size_t messages, bool with_payload) {
    for (; messages > 0; --messages) {
      auto* const slot = incoming_[++taken_ % ring_slots];
      while (flag_of(slot).load(std::memory_order_acquire) != taken_) {
        if (seat_.crowded) {
          ::sched_yield();
        }
      }
      if (with_payload) {
        copy(own_[0], slot + sizeof(uint64_t));
        payload_.check(own_[0], taken_, false);
      }
    }
  }

  const Seat seat_;
  const Payload payload_;
  const size_t window_;
  const Slots own_;
  const Slots outgoing_;
  Ring incoming_{};
  uint64_t sent_ = 0;
  uint64_t taken_ = 0;
};

/// The follower's buffer is copied into the leader's by the kernel: by the leader alone, or a half by each at once.
class CrossMemoryCopy final : public BareExercise {
 public:
  explicit CrossMemoryCopy(const Seat& seat)
      : BareExercise(seat.team),
        payload_(seat.trial.size),
        buffer_(seat.trial.size, 1),
        leader_bytes_(seat.trial.mechanism == Mechanism::copy_by_both ? seat.trial.size / 2 : seat.trial.size) {
    payload_.write(buffer_[0], team_.rank(), true);
    other_ = unpack<Place>(team_.share(pack(Place{::getpid(), buffer_[0]})).at(1 - team_.rank()));
  }

  Sample lead(Pass pass) override {
    const double seconds = copy(::process_vm_readv, pass, 0, leader_bytes_);
    const double follower_seconds = team_.share_from(1, 0.0);
    payload_.check(buffer_[0], 1, pass.thorough);
    return {std::max(seconds, follower_seconds), pass.steps};
  }

  void follow(Pass pass) override {
    team_.share_from(1, copy(::process_vm_writev, pass, leader_bytes_, payload_.size() - leader_bytes_));
  }

 private:
  struct Place {
    pid_t pid;
    std::byte* buffer;
  };

  double copy(decltype(&::process_vm_readv) call, Pass pass, size_t offset, size_t length) const {
    const iovec local{buffer_[0] + offset, length};
    const iovec remote{other_.buffer + offset, length};
    const auto start = Clock::now();
    for (uint64_t step = 0; step < pass.steps && length > 0; ++step) {
      if (call(other_.pid, &local, 1, &remote, 1, 0) < 0) {
        throw Failure(Status::refused, fmt::format("cross-memory call: {}", std::strerror(errno)));
      }
    }
    return seconds_since(start);
  }

  const Payload payload_;
  const Slots buffer_;
  const size_t leader_bytes_;
  Place other_{};
};

}  // namespace

std::unique_ptr<Exercise> make_shared_lines(const Seat& seat) { return std::make_unique<SharedLines>(seat); }
std::unique_ptr<Exercise> make_cross_memory_copy(const Seat& seat) { return std::make_unique<CrossMemoryCopy>(seat); }

}  // namespace weft::cli::bench
