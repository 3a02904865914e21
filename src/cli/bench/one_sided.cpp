#include <fmt/core.h>

#include "cli/bench/fabric_exercise.hpp"

namespace weft::cli::bench {
namespace {

/// One put, get or fetch-add at a time, each waited for, while the target polls its completion queue.
class OneSided final : public FabricExercise {
 public:
  explicit OneSided(const Seat& seat) : FabricExercise(seat, 1), buffers_(allocate(seat.trial.size, 2)) {
    if (!seat.team.leads()) {
      if (seat.trial.workload == Workload::get) {
        payload_.write(buffers_.slots[0], 0, true);
      }
      target_ = endpoint_.expose(buffers_.slots.all());
    }
    target_ = unpack<RemoteRegion>(share(pack(target_)).at(1));
  }

  Sample lead(Pass pass) override {
    const auto start = Clock::now();
    if (seat_.trial.workload == Workload::put) {
      put(pass);
    } else if (seat_.trial.workload == Workload::get) {
      get(pass);
    } else {
      fetch_add(pass);
    }
    const Sample sample{seconds_since(start), pass.steps};
    signal();
    return sample;
  }

  void follow(Pass pass) override {
    await_signal();
    number_ += pass.steps;
    if (seat_.trial.workload == Workload::put) {
      payload_.check(buffers_.slots[0], number_ - 1, pass.thorough);
    }
  }

 private:
  void put(Pass pass) {
    const bool whole = pass.thorough || seat_.trial.conditions.rewrite;
    for (uint64_t step = 0; step < pass.steps; ++step) {
      payload_.write(buffers_.slots[0], number_++, whole);
      endpoint_.write(peer(), buffers_.slots[0], payload_.size(), buffers_.descriptor, target_);
      endpoint_.drain();
    }
  }

  void get(Pass pass) {
    for (uint64_t step = 0; step < pass.steps; ++step) {
      payload_.write(buffers_.slots[0], 1, pass.thorough);
      endpoint_.read(peer(), buffers_.slots[0], payload_.size(), buffers_.descriptor, target_);
      endpoint_.drain();
      payload_.check(buffers_.slots[0], 0, pass.thorough);
    }
  }

  void fetch_add(Pass pass) {
    constexpr uint64_t one = 1;
    std::memcpy(buffers_.slots[0], &one, sizeof one);
    for (uint64_t step = 0; step < pass.steps; ++step, ++number_) {
      endpoint_.fetch_add(peer(), buffers_.slots[0], buffers_.slots[1], buffers_.descriptor, target_);
      endpoint_.drain();
      uint64_t fetched = 0;
      std::memcpy(&fetched, buffers_.slots[1], sizeof fetched);
      if (fetched != number_) {
        throw Failure(Status::wrong_data, fmt::format("a fetch-add gave {} in place of {}", fetched, number_));
      }
    }
  }

  const Buffers buffers_;
  RemoteRegion target_;
};

}  // namespace

std::unique_ptr<Exercise> make_one_sided(const Seat& seat) { return std::make_unique<OneSided>(seat); }

}  // namespace weft::cli::bench
