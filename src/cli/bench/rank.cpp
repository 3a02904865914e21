#include "cli/bench/rank.hpp"

#include <cmath>

#include "cli/bench/confinement.hpp"
#include "cli/bench/exercise.hpp"

namespace weft::cli::bench {
namespace {

std::unique_ptr<Exercise> make_exercise(const Seat& seat) {
  switch (seat.trial.mechanism) {
    case Mechanism::shared_lines:
      return make_shared_lines(seat);
    case Mechanism::copy_by_one:
    case Mechanism::copy_by_both:
      return make_cross_memory_copy(seat);
    case Mechanism::socket:
      return make_bare_socket(seat);
    case Mechanism::provider:
      break;
  }
  if (window_of(seat.trial) > 0) {
    return make_stream(seat);
  }
  if (seat.trial.workload == Workload::latency) {
    return make_ping_pong(seat);
  }
  return seat.trial.workload == Workload::matching ? make_matching(seat) : make_one_sided(seat);
}

/// Keeps the traffic up for about that long, in passes that are a small part of it.
void settle(Exercise& exercise, double seconds) {
  const auto begun = Clock::now();
  for (uint64_t steps = 1; seconds_since(begun) < seconds;) {
    const auto start = Clock::now();
    exercise.lead(exercise.agree({steps}));
    steps *= seconds_since(start) < seconds / 16 ? 2 : 1;
  }
}

/// Checks the data, warms up with ever longer passes, times one of about the asked duration, and checks again.
Sample measure(Exercise& exercise, const Trial& trial) {
  const double duration_seconds = trial.duration_seconds;
  const auto take = [&](Pass pass) { return exercise.lead(exercise.agree(pass)); };
  constexpr Pass thorough{.steps = 1, .thorough = true};
  take(thorough);
  settle(exercise, trial.settling_seconds);

  // The wall clock sets the lengths, since a pass may do untimed work too.
  Sample sample;
  uint64_t steps = 1;
  for (bool warm = false;;) {
    const auto start = Clock::now();
    sample = take({steps});
    const double seconds = seconds_since(start);
    // A stall can make a short pass look long enough, so only a slow single step stands without a warm-up.
    if ((warm && seconds > duration_seconds / 2) || (steps == 1 && seconds > std::max(duration_seconds, 0.1))) {
      break;
    }
    warm = seconds > duration_seconds / 8;
    steps =
        warm ? static_cast<uint64_t>(std::ceil(static_cast<double>(steps) * duration_seconds / seconds)) : steps * 2;
  }

  take(thorough);
  exercise.agree({});
  return sample;
}

}  // namespace

std::string play(const Trial& trial, uint32_t rank, Channel& channel, const std::string& source,
                 std::span<const int> cpus) {
  const auto others = cpus.size() > 1 ? cpus.subspan(1) : cpus;
  const bool many = trial.conditions.senders > 1 || rank >= trial.active_ranks();
  pin_to(rank == 0 ? cpus.first(1) : many ? others : others.first(1));
  if (trial.conditions.no_cross_memory) {
    refuse_cross_memory();
  }

  Team team(channel, rank, trial.ranks());
  const bool crosses_nodes = trial.path == Path::network || trial.conditions.idle_peers > 0;
  const bool crowded = cpus.size() == 1 || (rank > 0 && trial.conditions.senders > others.size());
  const Seat seat{trial, team, crosses_nodes ? source : "", crowded};
  if (rank >= trial.active_ranks()) {
    stand_by(seat);
    return {};
  }

  auto exercise = make_exercise(seat);
  Sample sample;
  try {
    if (team.leads()) {
      sample = measure(*exercise, trial);
    } else {
      for (auto pass = exercise->agree({}); pass.steps > 0; pass = exercise->agree({})) {
        exercise->follow(pass);
      }
    }
    exercise->leave();
  } catch (const Failure& failure) {
    // Closing the endpoint may hang or upset the other ranks, so the cause has to be out before that.
    send_failure(channel, failure);
    throw;
  }
  return pack(sample);
}

}  // namespace weft::cli::bench
