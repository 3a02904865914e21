#pragma once

#include <gtest/gtest.h>

#include <numeric>

#include "sim/process.hpp"

namespace weft::link::tcp {

/// A stream of numbered messages between two hosts, on the simulation's network and clock.
class Flow : public testing::Test {
 protected:
  static constexpr size_t window = 4;
  static constexpr size_t message_bytes = 512 << 10;

  void start(size_t fabrics, const Options& of_sender = {}, const Options& of_receiver = {}) {
    world.fabrics.assign(fabrics, {.bytes_a_round = 2000});
    sender.emplace(near, 1, Address::Kind::closed, core::Config{.link = of_sender});
    receiver.emplace(far, 2, Address::Kind::closed, core::Config{.link = of_receiver});
    sender->addresses().insert(receiver->address());
  }

  /// Words that count up, from the message's number.
  static std::string message(uint64_t number) {
    static const std::vector<uint64_t> words = [] {
      std::vector<uint64_t> all(message_bytes / sizeof(uint64_t) + 1000);
      std::iota(all.begin(), all.end(), 0);
      return all;
    }();
    return {reinterpret_cast<const char*>(&words[number % 1000]), message_bytes};
  }

  void note(const Failure& failure) {
    if (failure) {
      ASSERT_TRUE(may_fail) << Failure::explain(failure.detail).view();
      cause = Failure::explain(failure.detail).view();
      is_sending = false;
    }
  }
  void pump_sender() {
    while (const auto entry = sender->next_completion()) {
      note(entry->failure);
      sending.erase(sending.begin(), sending.begin() + (entry->context != nullptr ? 1 : 0));
    }
    while (is_sending && sending.size() < window) {
      const iovec part{sending.emplace_back(message(sent++)).data(), message_bytes};
      ASSERT_EQ(sender->context().transmit({.kind = core::Request::Kind::message,
                                            .flags = FI_DELIVERY_COMPLETE,
                                            .completion = {.context = this, .entry = true},
                                            .size = part.iov_len,
                                            .local = {&part, 1}}),
                0);
    }
  }
  void pump_receiver() {
    while (const auto entry = receiver->next_completion()) {
      note(entry->failure);
      ASSERT_TRUE(entry->failure || receiving.front() == message(received++));
      receiving.pop_front();
    }
    while (receiving.size() < 2 * window) {
      const iovec part{receiving.emplace_back(message_bytes, 0).data(), message_bytes};
      ASSERT_EQ(receiver->context().receive({.completion = {.context = this, .entry = true}, .buffers = {&part, 1}}),
                0);
    }
  }
  /// Returns how many messages arrived in that time.
  uint64_t run(Duration length) {
    const uint64_t before = received;
    for (const Time end = world.now + length; world.now < end && !HasFailure(); world.now += 1ms) {
      world.carry();
      sender->serve();
      sender->worker().progress();
      pump_sender();
      if (!receiver_is_stopped) {
        receiver->serve();
        receiver->worker().progress();
        receiver_collects ? pump_receiver() : void();
      }
    }
    return received - before;
  }
  /// Stops sending, and expects all that was sent to arrive in that time.
  void finish(Duration length) {
    is_sending = false;
    run(length);
    EXPECT_EQ(received, sent);
  }
  static RailCounts counts(sim::Process& process, size_t fabric) {
    const auto& rails = process.context().sessions().rails().rails();
    const auto found = std::find_if(rails.begin(), rails.end(),
                                    [&](const auto& one) { return one.local == process.host().ip(fabric); });
    return found != rails.end() ? *found : RailCounts{};
  }

  sim::World world{1};
  sim::Host near{world, 1};
  sim::Host far{world, 2};
  std::deque<std::string> sending;
  std::deque<std::string> receiving;
  std::optional<sim::Process> sender;
  std::optional<sim::Process> receiver;
  uint64_t sent = 0;
  uint64_t received = 0;
  bool is_sending = true;
  bool receiver_is_stopped = false;
  bool receiver_collects = true;  ///< It posts receives, and takes their entries.
  bool may_fail = false;
  std::string cause;  ///< Of the last failure.
};

}  // namespace weft::link::tcp
