#include "cli/bench/fabric_exercise.hpp"

#include "cli/limits.hpp"

namespace weft::cli::bench {
namespace {

constexpr uint64_t greeting_tag = 4;
constexpr size_t greeted_ranks = 2;

}  // namespace

FabricExercise::FabricExercise(const Seat& seat, size_t depth)
    : seat_(seat),
      payload_(seat.trial.size),
      endpoint_(seat.trial, seat.source, depth + max_senders),
      control_(allocate(sizeof(Pass), 2)) {
  const auto names = share(endpoint_.name());
  if (seat.team.leads()) {
    for (uint32_t rank = 1; rank < seat.trial.active_ranks(); ++rank) {
      peers_.push_back(endpoint_.insert(names[rank]));
    }
  } else {
    peers_.push_back(endpoint_.insert(names[0]));
  }
  greet_bystanders(names);
  // Some providers drop what comes from a peer that is not in the address vector yet.
  share({});
  endpoint_.set_yielding(seat.crowded);
}

Buffers FabricExercise::allocate(size_t size, size_t count) {
  const auto& slots = memory_.emplace_back(size, count);
  return {slots, endpoint_.describe(slots.all())};
}

std::vector<std::string> FabricExercise::share(std::string_view bytes) {
  return seat_.team.share(bytes, [this] { endpoint_.poll(); });
}

// A holder shares the names of its endpoints end to end, each after its length.
void FabricExercise::greet_bystanders(const std::vector<std::string>& names) {
  if (seat_.team.rank() >= greeted_ranks || names.size() == seat_.trial.active_ranks()) {
    return;
  }
  // A thousand endpoints need more descriptors than the usual soft limit.
  raise_to_hard_limit(RLIMIT_NOFILE);
  for (size_t rank = seat_.trial.active_ranks(); rank < names.size(); ++rank) {
    const auto& held = names[rank];
    for (size_t at = 0; at < held.size();) {
      const auto length = unpack<size_t>(held.substr(at, sizeof(size_t)));
      const auto bystander = endpoint_.insert(held.substr(at + sizeof length, length));
      at += sizeof length + length;
      endpoint_.inject(bystander, control_.slots[0], sizeof(uint64_t), greeting_tag);
      endpoint_.receive(control_.slots[1], sizeof(uint64_t), control_.descriptor, greeting_tag);
      endpoint_.drain();
    }
  }
}

Pass FabricExercise::agree(Pass proposal) {
  if (seat_.team.leads()) {
    for (const auto follower : peers_) {
      endpoint_.inject(follower, &proposal, sizeof proposal, pass_tag);
    }
    for (size_t ready = 0; ready < peers_.size(); ++ready) {
      await_signal();
    }
    return proposal;
  }
  endpoint_.receive(control_.slots[1], sizeof proposal, control_.descriptor, pass_tag);
  endpoint_.drain();
  std::memcpy(&proposal, control_.slots[1], sizeof proposal);
  signal();
  return proposal;
}

void FabricExercise::leave() {
  endpoint_.set_yielding(true);
  share({});
}

void stand_by(const Seat& seat) {
  raise_to_hard_limit(RLIMIT_NOFILE);
  const auto& conditions = seat.trial.conditions;
  const auto count = seat.trial.holds_idle_peers(seat.team.rank()) ? conditions.idle_peers : conditions.quiet_peers;
  const Slots greetings(sizeof(uint64_t), greeted_ranks);
  std::deque<Endpoint> endpoints;
  std::string held;
  while (endpoints.size() < count) {
    const auto name = endpoints.emplace_back(seat.trial, seat.source, greeted_ranks).name();
    held += pack(name.size()) + name;
  }
  const auto names = seat.team.share(held);

  for (auto& endpoint : endpoints) {
    const std::array peers{endpoint.insert(names[0]), endpoint.insert(names[1])};
    void* const descriptor = endpoint.describe(greetings.all());
    for (size_t rank = 0; rank < greeted_ranks; ++rank) {
      endpoint.receive(greetings[rank], sizeof(uint64_t), descriptor, greeting_tag);
    }
    endpoint.drain();
    for (const auto peer : peers) {
      endpoint.send(peer, greetings[0], sizeof(uint64_t), descriptor, greeting_tag);
    }
    endpoint.drain();
  }
  // The first wait ends when the active ranks are ready, and the second when they are done.
  seat.team.share({});
  seat.team.share({});
}

}  // namespace weft::cli::bench
