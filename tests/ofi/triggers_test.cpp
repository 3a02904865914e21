// fi_trigger(3).
#include <rdma/fi_trigger.h>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

class Triggers : public WithPair {
 protected:
  Triggers() : WithPair({.caps = usual_caps | FI_TRIGGER | FI_RMA_EVENT, .before_enable = counting(FI_REMOTE_WRITE)}) {}

  fi_triggered_context at(size_t threshold) const {
    return {FI_TRIGGER_THRESHOLD, {.threshold = {trigger.get(), threshold}}};
  }

  fi_deferred_work work(uint64_t threshold, fi_op_type type, decltype(fi_deferred_work::op) op) const {
    return {{}, threshold, trigger.get(), type >= FI_OP_CNTR_SET ? nullptr : done.get(), type, op};
  }

  int control(int command, void* argument) const { return fi_control(&a.domain->domain->fid, command, argument); }

  Owned<fid_cntr> trigger = a.domain->open_counter();
  Owned<fid_cntr> done = a.domain->open_counter();
  std::array<uint64_t, 4> words{};
  Owned<fid_mr> region = b.domain->expose(bytes_of(words), key);
};
WEFT_ON_PATHS(Triggers, all_paths);

TEST_P(Triggers, SendsLeaveInTheOrderOfTheirThresholds) {
  std::array<uint64_t, 4> thresholds{3, 1, 9, 2};
  std::array<fi_triggered_context, 4> contexts{};
  for (size_t i = 0; i < contexts.size(); ++i) {
    contexts.at(i) = at(thresholds.at(i));
    post_send(a, {.peer = to_b, .tag = thresholds.at(i), .context = &contexts.at(i), .flags = FI_TRIGGER});
    post_receive(b, {.tag = 0, .ignore = ~uint64_t{0}});
  }
  EXPECT_TRUE(b.rx.stays_empty());
  WEFT_CHECK(fi_cntr_add(trigger.get(), 3));
  for (const uint64_t tag : {1, 2, 3}) {
    EXPECT_EQ(b.rx.next().tag, tag);
  }
  a.tx.drain(3);
  EXPECT_TRUE(b.rx.stays_empty());
  WEFT_CHECK(fi_cntr_set(trigger.get(), 9));
  EXPECT_EQ(b.rx.next().tag, 9U);
  EXPECT_EQ(a.tx.next().op_context, &contexts[2]);
}

TEST_P(Triggers, AnOperationReadsItsBufferOnlyWhenItFires) {
  uint64_t operand = 1;
  uint64_t fetched = 0;
  std::array contexts{at(1), at(2), at(3)};
  post_write(a, {bytes_of(operand), to_b, 0, key, 0, &contexts[0], FI_TRIGGER});
  post_sum(a, {bytes_of(operand), to_b, 0, key, 0, &contexts[1], FI_TRIGGER});
  post_read(a, {bytes_of(fetched), to_b, 0, key, 0, &contexts[2], FI_TRIGGER});
  EXPECT_TRUE(a.tx.stays_empty());
  operand = 21;
  WEFT_CHECK(fi_cntr_add(trigger.get(), 3));
  a.tx.drain(3);
  EXPECT_EQ(fetched, 42U);
}

TEST_P(Triggers, AThresholdAlreadyMetFiresAtOnce) {
  WEFT_CHECK(fi_cntr_add(trigger.get(), 2));
  fi_triggered_context met = at(2);
  post_send(a, {.peer = to_b, .tag = 1, .context = &met, .flags = FI_TRIGGER});
  EXPECT_EQ(await_arrival(b, 1).error, 0);
  EXPECT_EQ(a.tx.next().op_context, &met);
}

TEST_P(Triggers, AnErrorDoesNotFireAnOperationThatIsNotDeferredWork) {
  fi_triggered_context first = at(1);
  post_receive(b, {});
  post_send(a, {.peer = to_b, .context = &first, .flags = FI_TRIGGER});
  WEFT_CHECK(fi_cntr_adderr(trigger.get(), 1));
  EXPECT_TRUE(b.rx.stays_empty());
  WEFT_CHECK(fi_cntr_add(trigger.get(), 1));
  b.rx.next();
}

TEST_P(Triggers, ResettingACounterLosesNothingThatItHadMadeDue) {
  fid_cntr* const writes = b.counters[0].get();
  for (int round = 0; round < 50; ++round) {
    fi_triggered_context written{FI_TRIGGER_THRESHOLD, {.threshold = {writes, 1}}};
    post_send(b, {.peer = to_a, .context = &written, .flags = FI_TRIGGER});
    post_receive(a, {});
    WEFT_POST(fi_inject_write(a, "word", 4, to_b, 0, key));
    WEFT_AWAIT(fi_cntr_read(writes) == 1);
    WEFT_CHECK(fi_cntr_set(writes, 0));
    a.rx.next();
    b.tx.next();
  }
}

TEST(TriggersAlone, FireWhileTheApplicationMakesNoCall) {
  const Pair pair(Path::shm, {.caps = usual_caps | FI_TRIGGER | FI_RMA_EVENT,
                              .progress = FI_PROGRESS_AUTO,
                              .before_enable = counting(FI_REMOTE_WRITE)});
  uint64_t word = 0;
  const auto region = pair.b.domain->expose(bytes_of(word), key);
  fi_triggered_context written{FI_TRIGGER_THRESHOLD, {.threshold = {pair.b.counters[0].get(), 1}}};
  post_send(pair.b, {.peer = pair.to_a, .context = &written, .flags = FI_TRIGGER});
  post_receive(pair.a, {});
  WEFT_POST(fi_inject_write(pair.a, "word", 4, pair.to_b, 0, key));
  for (const Deadline deadline("the triggered send"); !pair.a.rx.poll();) {
    deadline.check();
  }
  EXPECT_EQ(pair.b.tx.next().op_context, &written);
}

TEST_P(Triggers, AnAliasCanHoldBackReceives) {
  Owned<fid_ep> alias;
  WEFT_CHECK(fi_ep_alias(a, Out(alias), FI_RECV | FI_TRIGGER));
  fi_triggered_context first = at(1);
  WEFT_CHECK(fi_trecv(alias.get(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, 1, 0, &first));
  post_send(b, {.peer = to_a, .tag = 1});
  EXPECT_TRUE(a.rx.stays_empty());
  WEFT_CHECK(fi_cntr_add(trigger.get(), 1));
  EXPECT_EQ(a.rx.next().op_context, &first);
}

TEST_P(Triggers, AnArrivingWriteFiresTheReply) {
  fi_triggered_context written{FI_TRIGGER_THRESHOLD, {.threshold = {b.counters[0].get(), 1}}};
  post_send(b, {.buffer = bytes_of(words[0]), .peer = to_a, .context = &written, .flags = FI_TRIGGER});
  uint64_t echo = 0;
  post_receive(a, {.buffer = bytes_of(echo)});
  const uint64_t word = 42;
  WEFT_POST(fi_inject_write(a, &word, sizeof word, to_b, 0, key));
  a.rx.next();
  EXPECT_EQ(echo, 42U);
  b.tx.next();
}

TEST_P(Triggers, AWaitingOperationCanBeCancelledOrLeftBehind) {
  std::array contexts{at(1), at(5)};
  for (fi_triggered_context& waiting : contexts) {
    post_send(a, {.peer = to_b, .context = &waiting, .flags = FI_TRIGGER});
  }
  post_receive(b, {});
  EXPECT_EQ(fi_cancel(a.id(), &contexts[0]), 0);
  EXPECT_EQ(a.tx.next_error().error, FI_ECANCELED);
  WEFT_CHECK(fi_cntr_add(trigger.get(), 1));
  EXPECT_TRUE(b.rx.stays_empty());
  a.endpoint.reset();
  WEFT_CHECK(fi_cntr_add(trigger.get(), 10));
  EXPECT_TRUE(b.rx.stays_empty());
}

TEST_P(Triggers, DeferredOneSidedWorkRunsInOrderAndCountsQuietly) {
  uint64_t ten = 10;
  uint64_t thirty = 30;
  std::array<uint64_t, 3> results{};
  const iovec source{&ten, 8};
  const iovec sink{&results[2], 8};
  const fi_rma_iov target{0, 8, key};
  const fi_ioc operand{&ten, 1};
  const fi_ioc compare{&thirty, 1};
  std::array<fi_ioc, 2> fetched{{{&results[0], 1}, {&results[1], 1}}};
  const fi_rma_ioc word{0, 1, key};
  const fi_msg_atomic sum{&operand, nullptr, 1, to_b, &word, 1, FI_UINT64, FI_SUM};
  fi_msg_atomic swap = sum;
  swap.op = FI_CSWAP;
  fi_op_rma write{a, {&source, nullptr, 1, to_b, &target, 1}};
  fi_op_atomic add{a, sum};
  fi_op_fetch_atomic fetch{a, sum, {&fetched[0], nullptr, 1}};
  fi_op_compare_atomic exchange{a, swap, {&fetched[1], nullptr, 1}, {&compare, nullptr, 1}};
  fi_op_rma read{a, {&sink, nullptr, 1, to_b, &target, 1}};
  std::array queue{work(5, FI_OP_READ, {.rma = &read}), work(1, FI_OP_WRITE, {.rma = &write}),
                   work(2, FI_OP_ATOMIC, {.atomic = &add}), work(3, FI_OP_FETCH_ATOMIC, {.fetch_atomic = &fetch}),
                   work(4, FI_OP_COMPARE_ATOMIC, {.compare_atomic = &exchange})};
  for (fi_deferred_work& request : queue) {
    WEFT_CHECK(control(FI_QUEUE_WORK, &request));
  }
  progress_for();
  EXPECT_EQ(words[0], 0U);
  // Errors count towards the threshold of deferred work.
  WEFT_CHECK(fi_cntr_add(trigger.get(), 3));
  WEFT_CHECK(fi_cntr_adderr(trigger.get(), 2));
  WEFT_AWAIT(fi_cntr_read(done.get()) == queue.size());
  EXPECT_EQ(results, (std::array<uint64_t, 3>{20, 30, 10}));
  EXPECT_TRUE(a.tx.stays_empty());
}

TEST_P(Triggers, DeferredMessagesCompleteOnTheQueueOnlyIfTheyAsk) {
  std::array<uint64_t, 2> sent{1, 2};
  std::array<uint64_t, 2> received{};
  const auto from = cut(bytes_of(sent), {8});
  const auto to = cut(bytes_of(received), {8});
  const fi_addr_t self = a.insert(a.name());
  fi_op_msg send{a, {&from[0], nullptr, 1, self}};
  fi_op_msg receive{a, {&to[0], nullptr, 1, FI_ADDR_UNSPEC}};
  fi_op_tagged tagged_send{a, {&from[1], nullptr, 1, self, 5}};
  fi_op_tagged tagged_receive{a, {&to[1], nullptr, 1, FI_ADDR_UNSPEC, 5}, FI_COMPLETION};
  std::array queue{work(1, FI_OP_RECV, {.msg = &receive}), work(1, FI_OP_SEND, {.msg = &send}),
                   work(0, FI_OP_TSEND, {.tagged = &tagged_send}), work(1, FI_OP_TRECV, {.tagged = &tagged_receive})};
  for (fi_deferred_work& request : queue) {
    WEFT_CHECK(control(FI_QUEUE_WORK, &request));
  }
  WEFT_CHECK(fi_cntr_add(trigger.get(), 1));
  WEFT_AWAIT(fi_cntr_read(done.get()) == queue.size());
  EXPECT_EQ(received, sent);
  EXPECT_EQ(a.rx.next().tag, 5U);
  EXPECT_TRUE(a.rx.stays_empty());
  EXPECT_FALSE(a.tx.poll());
}

TEST_P(Triggers, DeferredWorkThatFailsCountsAsAnError) {
  uint64_t word = 0;
  const iovec source{&word, 8};
  const fi_rma_iov target{0, 8, 404};
  fi_op_rma write{a, {&source, nullptr, 1, to_b, &target, 1}};
  fi_deferred_work request = work(0, FI_OP_WRITE, {.rma = &write});
  WEFT_CHECK(control(FI_QUEUE_WORK, &request));
  WEFT_AWAIT(fi_cntr_readerr(done.get()) == 1);
  EXPECT_EQ(fi_cntr_read(done.get()), 0U);
}

TEST_P(Triggers, DeferredWorkThatSetsACounterBackLosesNothingThatWasDue) {
  const auto pulsed = a.domain->open_counter();
  std::array<fi_op_cntr, 3> changes{{{pulsed.get(), 1}, {pulsed.get(), 0}, {done.get(), 1}}};
  std::array chain{work(1, FI_OP_CNTR_ADD, {.cntr = &changes[0]}), work(1, FI_OP_CNTR_SET, {.cntr = &changes[1]}),
                   work(1, FI_OP_CNTR_ADD, {.cntr = &changes[2]})};
  chain[2].triggering_cntr = pulsed.get();
  for (fi_deferred_work& piece : chain) {
    WEFT_CHECK(control(FI_QUEUE_WORK, &piece));
  }
  WEFT_CHECK(fi_cntr_add(trigger.get(), 1));
  WEFT_AWAIT(fi_cntr_read(done.get()) == 1);
}

TEST_P(Triggers, DeferredCounterWorkChainsAndCanBeCancelledOrFlushed) {
  fi_op_cntr step{trigger.get(), 1};
  fi_op_cntr mark{done.get(), 100};
  std::array queue{work(1, FI_OP_CNTR_ADD, {.cntr = &step}), work(2, FI_OP_CNTR_SET, {.cntr = &mark}),
                   work(2, FI_OP_CNTR_ADD, {.cntr = &mark}), work(3, FI_OP_CNTR_ADD, {.cntr = &mark})};
  for (fi_deferred_work& request : queue) {
    WEFT_CHECK(control(FI_QUEUE_WORK, &request));
  }
  EXPECT_EQ(control(FI_CANCEL_WORK, &queue[2]), 0);
  WEFT_CHECK(fi_cntr_add(trigger.get(), 1));
  WEFT_AWAIT(fi_cntr_read(done.get()) != 0);
  EXPECT_EQ(control(FI_CANCEL_WORK, &queue[1]), -FI_ENOENT);
  EXPECT_EQ(control(FI_FLUSH_WORK, nullptr), 0);
  WEFT_CHECK(fi_cntr_add(trigger.get(), 10));
  progress_for();
  EXPECT_EQ(fi_cntr_read(done.get()), 100U);
}

}  // namespace
}  // namespace weft::test
