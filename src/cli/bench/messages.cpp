// The two-sided workloads.

#include "cli/bench/fabric_exercise.hpp"

namespace weft::cli::bench {
namespace {

/// One message each way. A side posts its receive while its own message is under way, as an MPI ping-pong does.
class PingPong final : public FabricExercise {
 public:
  explicit PingPong(const Seat& seat)
      : FabricExercise(seat, 2),
        buffers_(allocate(seat.trial.size, 2)),
        injected_(endpoint_.injects(seat.trial.size)) {}

  Sample lead(Pass pass) override {
    const auto start = Clock::now();
    for (uint64_t step = 0; step < pass.steps; ++step) {
      serve(pass);
      take(pass);
    }
    return {seconds_since(start), operations_in_round_trips(seat_.trial, pass.steps)};
  }

  void follow(Pass pass) override {
    for (uint64_t step = 0; step < pass.steps; ++step) {
      take(pass);
      serve(pass);
    }
  }

 private:
  void serve(Pass pass) {
    payload_.write(buffers_.slots[0], number_++, pass.thorough || seat_.trial.conditions.rewrite);
    transmit(buffers_, 0, data_tag, injected_);
  }

  void take(Pass pass) {
    endpoint_.receive(buffers_.slots[1], payload_.size(), buffers_.descriptor, data_tag);
    endpoint_.drain();
    payload_.check(buffers_.slots[1], number_++, pass.thorough);
  }

  const Buffers buffers_;
  const bool injected_;
};

/// Windows of messages from each follower to the leader, whose one reply asks for the next window.
class Stream final : public FabricExercise {
 public:
  explicit Stream(const Seat& seat)
      : FabricExercise(seat, window_of(seat.trial) * seat.trial.conditions.senders),
        injected_(seat.trial.workload != Workload::bandwidth && endpoint_.injects(seat.trial.size)),
        timed_(timed_layout()),
        thorough_({window_within(thorough_bytes / seat.trial.conditions.senders), true, true}),
        buffers_(allocate(seat.trial.size, std::max(slots_for(timed_), slots_for(thorough_)))) {}

  Sample lead(Pass pass) override {
    const auto layout = pass.thorough ? thorough_ : timed_;
    const size_t messages = layout.window * peer_count();
    const size_t slot_step = layout.receives_apart ? 1 : 0;
    const size_t number_step = number_step_for(layout);
    const auto start = Clock::now();
    for (uint64_t step = 0; step < pass.steps; ++step, number_ += layout.window) {
      signal();
      for (size_t message = 0; message < messages; ++message) {
        endpoint_.receive(buffers_.slots[message * slot_step], payload_.size(), buffers_.descriptor, data_tag);
      }
      endpoint_.drain();
      for (size_t slot = 0; slot <= (messages - 1) * slot_step; ++slot) {
        payload_.check(buffers_.slots[slot], number_ + slot * number_step, pass.thorough);
      }
    }
    return {seconds_since(start), pass.steps * messages};
  }

  void follow(Pass pass) override {
    const auto layout = pass.thorough ? thorough_ : timed_;
    const bool whole = pass.thorough || seat_.trial.conditions.rewrite;
    const size_t slot_step = layout.sends_apart ? 1 : 0;
    const size_t number_step = number_step_for(layout);
    // The one buffer of a window cannot change while a send still reads it.
    const bool writes_each = layout.sends_apart || injected_;
    for (uint64_t step = 0; step < pass.steps; ++step, number_ += layout.window) {
      await_signal();
      for (size_t message = 0; message < layout.window; ++message) {
        if (writes_each || message == 0) {
          payload_.write(buffers_.slots[message * slot_step], number_ + message * number_step, whole);
        }
        transmit(buffers_, message * slot_step, data_tag, injected_);
      }
    }
  }

 private:
  /// The length of a window, and whether each of its messages has a buffer of its own at either end.
  struct Layout {
    size_t window;
    bool sends_apart;
    bool receives_apart;
  };

  static constexpr size_t thorough_bytes = 4 << 20;
  static constexpr size_t rewritten_bytes = 64 << 20;

  size_t window_within(size_t bytes) const {
    return std::clamp<size_t>(bytes / payload_.size(), 1, window_of(seat_.trial));
  }

  Layout timed_layout() const {
    const bool rewrite = seat_.trial.conditions.rewrite;
    const bool small = seat_.trial.workload != Workload::bandwidth && payload_.size() <= cache_line_bytes;
    return {rewrite ? window_within(rewritten_bytes) : window_of(seat_.trial), rewrite || small, small};
  }

  size_t slots_for(Layout layout) const {
    const bool apart = seat_.team.leads() ? layout.receives_apart : layout.sends_apart;
    return apart ? layout.window * peer_count() : 1;
  }

  /// The messages of a window differ only where the receiver can tell which is which.
  size_t number_step_for(Layout layout) const {
    return layout.receives_apart && seat_.trial.conditions.senders == 1 ? 1 : 0;
  }

  const bool injected_;
  const Layout timed_;
  const Layout thorough_;
  const Buffers buffers_;
};

/// The leader posts receives with distinct tags, and the follower sends to them last first. Posting is not timed.
class Matching final : public FabricExercise {
 public:
  explicit Matching(const Seat& seat)
      : FabricExercise(seat, matching_depth), buffers_(allocate(seat.trial.size, matching_depth)) {}

  Sample lead(Pass pass) override {
    const size_t depth = depth_of(pass);
    Sample sample{.operations = pass.steps * depth};
    for (uint64_t step = 0; step < pass.steps; ++step, number_ += depth) {
      for (size_t slot = 0; slot < depth; ++slot) {
        endpoint_.receive(buffers_.slots[slot], payload_.size(), buffers_.descriptor, first_free_tag + slot, ignored);
      }
      const auto start = Clock::now();
      signal();
      endpoint_.drain();
      sample.seconds += seconds_since(start);
      for (size_t slot = 0; slot < depth; ++slot) {
        payload_.check(buffers_.slots[slot], number_ + slot, true);
      }
    }
    return sample;
  }

  void follow(Pass pass) override {
    const size_t depth = depth_of(pass);
    const bool injected = endpoint_.injects(payload_.size());
    for (uint64_t step = 0; step < pass.steps; ++step, number_ += depth) {
      await_signal();
      for (size_t slot = depth; slot-- > 0;) {
        payload_.write(buffers_.slots[slot], number_ + slot, false);
        transmit(buffers_, slot, first_free_tag + slot, injected);
      }
    }
  }

 private:
  /// MPI libraries always ignore some bits, which rules out an exact-match shortcut.
  static constexpr uint64_t ignored = uint64_t{1} << 40;

  /// Every pass checks every byte here, and a scanning matcher needs half a second for a full one.
  static size_t depth_of(Pass pass) { return pass.thorough ? 100 : matching_depth; }

  const Buffers buffers_;
};

}  // namespace

std::unique_ptr<Exercise> make_ping_pong(const Seat& seat) { return std::make_unique<PingPong>(seat); }
std::unique_ptr<Exercise> make_stream(const Seat& seat) { return std::make_unique<Stream>(seat); }
std::unique_ptr<Exercise> make_matching(const Seat& seat) { return std::make_unique<Matching>(seat); }

}  // namespace weft::cli::bench
