// fi_endpoint(3): life cycle, options, aliases, datagrams, scalable endpoints and shared contexts.
#include <deque>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

TEST(EndpointSetUp, NeedsOneAddressVectorAndEnabling) {
  const Domain domain;
  const auto av = domain.open_av();
  const auto second_av = domain.open_av();
  const Queue queue(domain);
  Owned<fid_ep> without_av;
  WEFT_CHECK(fi_endpoint(domain, domain.info.get(), Out(without_av), context(1)));
  EXPECT_EQ(without_av->fid.context, context(1));
  WEFT_CHECK(fi_ep_bind(without_av.get(), queue.id(), FI_TRANSMIT | FI_RECV));
  EXPECT_EQ(fi_enable(without_av.get()), -FI_ENOAV);
  EXPECT_EQ(fi_send(without_av.get(), nullptr, 0, nullptr, 0, nullptr), -FI_EOPBADSTATE);

  Owned<fid_ep> without_queue;
  WEFT_CHECK(fi_endpoint(domain, domain.info.get(), Out(without_queue), nullptr));
  WEFT_CHECK(fi_ep_bind(without_queue.get(), &av->fid, 0));
  EXPECT_LT(fi_ep_bind(without_queue.get(), &second_av->fid, 0), 0);
  EXPECT_LT(fi_ep_bind(without_queue.get(), &domain.fabric->fid, 0), 0);
  EXPECT_LT(fi_ep_bind(without_av.get(), queue.id(), FI_TRANSMIT), 0);
}

TEST(EndpointSetUp, RefusesObjectsOfAnotherDomain) {
  const Domain domain;
  const Endpoint foreign;
  Owned<fid_ep> endpoint;
  WEFT_CHECK(fi_endpoint(domain, domain.info.get(), Out(endpoint), nullptr));
  EXPECT_LT(fi_ep_bind(endpoint.get(), foreign.tx.id(), FI_TRANSMIT), 0);
  EXPECT_LT(fi_ep_bind(endpoint.get(), &foreign.av->fid, 0), 0);
}

TEST(EndpointSetUp, RefusesASecondCounterAndForeignOnesForARegion) {
  const Endpoint endpoint({.before_enable = counting(FI_SEND)});
  const auto second = endpoint.domain->open_counter();
  EXPECT_EQ(fi_ep_bind(endpoint, &second->fid, FI_SEND | FI_RECV), -FI_EINVAL);
  const Domain other;
  uint64_t word = 0;
  EXPECT_EQ(fi_mr_bind(other.expose(bytes_of(word), 1).get(), &second->fid, FI_REMOTE_WRITE), -FI_EINVAL);
}

TEST(EndpointSetUp, NullArraysAndAddressesAreRefused) {
  const Pair pair(Path::self, {.adjust = [](fi_info& hints) { hints.addr_format = FI_SOCKADDR_IN; }});
  EXPECT_EQ(fi_av_remove(pair.a.av.get(), nullptr, 1, 0), -FI_EINVAL);
  EXPECT_EQ(fi_trywait(pair.a.domain->fabric.get(), nullptr, 1), -FI_EINVAL);
  EXPECT_EQ(fi_connect(pair.a, nullptr, nullptr, 0), -FI_EINVAL);
  std::array<char, 64> text{};
  size_t size = text.size();
  EXPECT_STREQ(fi_av_straddr(pair.a.av.get(), nullptr, text.data(), &size), "(not an address)");
  post_send(pair.a, {.peer = pair.to_b});
  WEFT_AWAIT(fi_cq_read(pair.a.tx, nullptr, 1) == -FI_EINVAL);
  pair.a.tx.next();
}

TEST(EndpointSetUp, WhatIsInUseCannotBeClosed) {
  const Pair pair(Path::self, {.before_enable = counting(FI_SEND)});
  for (fid* object : {pair.a.tx.id(), pair.a.rx.id(), &pair.a.av->fid, &pair.a.counters[0]->fid,
                      &pair.a.domain->domain->fid, &pair.a.domain->fabric->fid}) {
    ASSERT_EQ(fi_close(object), -FI_EBUSY);
  }
  deliver(pair.a, pair.to_b, pair.b);
}

TEST(EndpointSetUp, ACounterMayBeBoundAfterEnablingAsOpenShmemDoes) {
  const Pair pair(Path::self);
  fid_cntr* counter = pair.a.count(FI_SEND);
  EXPECT_EQ(fi_ep_bind(pair.a, &pair.a.av->fid, 0), 0) << "binding the same address vector again changes nothing";
  deliver(pair.a, pair.to_b, pair.b);
  EXPECT_EQ(fi_cntr_read(counter), 1U);
}

TEST(EndpointOptions, AreReadBackAndUnknownOnesAreRefused) {
  const Endpoint endpoint;
  size_t value = 12345;
  size_t size = sizeof value;
  WEFT_CHECK(fi_setopt(endpoint.id(), FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, size));
  value = 0;
  WEFT_CHECK(fi_getopt(endpoint.id(), FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &size));
  EXPECT_EQ(value, 12345U);
  EXPECT_EQ(fi_getopt(endpoint.id(), FI_OPT_ENDPOINT, 999, &value, &size), -FI_ENOPROTOOPT);
  EXPECT_EQ(fi_setopt(endpoint.id(), FI_OPT_ENDPOINT, 999, &value, size), -FI_ENOPROTOOPT);
  EXPECT_EQ(fi_setopt(endpoint.id(), 999, FI_OPT_MIN_MULTI_RECV, &value, size), -FI_ENOPROTOOPT);
  size = 1;
  EXPECT_LT(fi_setopt(endpoint.id(), FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, size), 0);
  EXPECT_EQ(fi_getopt(endpoint.id(), FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &size), -FI_ETOOSMALL);
  void* operations = nullptr;
  EXPECT_LT(fi_open_ops(endpoint.id(), "no such interface", 0, &operations, nullptr), 0);
}

TEST(EndpointOptions, DefaultFlagsCanBeChanged) {
  const Pair pair(Path::self, {.bind_flags = FI_SELECTIVE_COMPLETION});
  for (const uint64_t direction : {FI_TRANSMIT, FI_RECV}) {
    uint64_t flags = direction | FI_COMPLETION;
    WEFT_CHECK(fi_control(pair.a.id(), FI_SETOPSFLAG, &flags));
    flags = direction;
    WEFT_CHECK(fi_control(pair.a.id(), FI_GETOPSFLAG, &flags));
    EXPECT_NE(flags & FI_COMPLETION, 0U);
  }
  deliver(pair.a, pair.to_b, pair.b);
  uint64_t both = FI_TRANSMIT | FI_RECV;
  EXPECT_EQ(fi_control(pair.a.id(), FI_GETOPSFLAG, &both), -FI_EINVAL);
}

using Endpoints = OnPath;
WEFT_ON_PATHS(Endpoints, shm_and_tcp);

TEST_P(Endpoints, AnAliasHasItsOwnDefaultFlags) {
  const Pair pair(GetParam(), {.bind_flags = FI_SELECTIVE_COMPLETION});
  Owned<fid_ep> alias;
  WEFT_CHECK(fi_ep_alias(pair.a, Out(alias), FI_TRANSMIT | FI_COMPLETION));
  WEFT_POST(fi_tsend(pair.a, nullptr, 0, nullptr, pair.to_b, 1, context(1)));
  WEFT_POST(fi_tsend(alias.get(), nullptr, 0, nullptr, pair.to_b, 2, context(2)));
  EXPECT_EQ(pair.a.tx.next().op_context, context(2));
  EXPECT_EQ(await_arrival(pair.b, 2).source, pair.to_a);
  EXPECT_TRUE(pair.a.tx.stays_empty());
}

TEST_P(Endpoints, DatagramEndpointsOfferTheSameOperations) {
  const Pair pair(GetParam(), {.type = FI_EP_DGRAM});
  deliver(pair.a, pair.to_b, pair.b);
  Bytes sent = pattern(std::min(MiB, pair.a.domain->info->ep_attr->max_msg_size));
  Bytes memory(sent.size());
  post_receive(pair.a, {.buffer = memory});
  post_send(pair.b, {.buffer = sent, .peer = pair.to_a});
  EXPECT_EQ(pair.a.rx.next().source, pair.to_b);
  pair.b.tx.next();
  EXPECT_TRUE(same_bytes(memory, sent));
  uint64_t word = 0;
  uint64_t operand = 21;
  const auto region = pair.b.domain->expose(bytes_of(word), 1);
  post_write(pair.a, {.buffer = bytes_of(operand), .peer = pair.to_b, .key = 1});
  post_sum(pair.a, {.buffer = bytes_of(operand), .peer = pair.to_b, .key = 1});
  pair.a.tx.drain(2);
  EXPECT_EQ(word, 42U);
}

TEST_P(Endpoints, PollingOneEndpointServesTheOthersOfItsDomain) {
  const PathSettings settings(GetParam());
  const Endpoint origin;
  const Endpoint target;
  const Endpoint bystander(target.domain);
  uint64_t word = 42;
  uint64_t fetched = 0;
  const auto region = target.domain->expose(bytes_of(word), 1);
  post_read(origin, {.buffer = bytes_of(fetched), .peer = origin.insert(target.name()), .key = 1});
  for (const Deadline deadline("the read"); !origin.tx.poll(); deadline.check()) {
    bystander.rx.poll();
  }
  EXPECT_EQ(fetched, 42U);
}

TEST_P(Endpoints, OneMayCloseInTheMiddleOfLargeTransfers) {
  const Setting linger("FI_WEFT_LINGER", "0.2");
  for (const bool sender_closes : {true, false}) {
    const Pair pair(GetParam());
    const Pages sent(16 * MiB);
    const Pages received(16 * MiB);
    post_send(pair.a, {.buffer = sent, .peer = pair.to_b, .tag = 1});
    await_arrival(pair.b, 1);
    post_receive(pair.b, {.buffer = received, .tag = 1});
    (sender_closes ? pair.a : pair.b).endpoint.reset();
    const Pages& released = sender_closes ? sent : received;
    ASSERT_EQ(mprotect(released.data(), released.size(), PROT_NONE), 0);
    // Whichever way it ends, the survivor's operation must end.
    EXPECT_NO_THROW((sender_closes ? pair.b.rx : pair.a.tx).any()) << "sender closes " << sender_closes;
  }
}

constexpr int context_bits = 4;
constexpr size_t context_count = 3;

/// A scalable endpoint whose context pairs each have one completion queue.
struct Scalable {
  /// MPICH enables the endpoint before it opens contexts, and Open MPI afterwards.
  explicit Scalable(bool enable_first) {
    WEFT_CHECK(fi_scalable_ep(domain, domain.info.get(), Out(endpoint), nullptr));
    WEFT_CHECK(fi_scalable_ep_bind(endpoint.get(), &av->fid, 0));
    if (enable_first) {
      WEFT_CHECK(fi_enable(endpoint.get()));
    }
    for (size_t i = 0; i < context_count; ++i) {
      const Queue& queue = queues.emplace_back(domain);
      fi_tx_attr inherited{};
      WEFT_CHECK(fi_tx_context(endpoint.get(), int(i), enable_first ? nullptr : &inherited, Out(tx.at(i)), nullptr));
      WEFT_CHECK(fi_rx_context(endpoint.get(), int(i), nullptr, Out(rx.at(i)), nullptr));
      WEFT_CHECK(fi_ep_bind(tx.at(i).get(), queue.id(), FI_TRANSMIT));
      WEFT_CHECK(fi_ep_bind(rx.at(i).get(), queue.id(), FI_RECV));
      WEFT_CHECK(fi_enable(tx.at(i).get()));
      WEFT_CHECK(fi_enable(rx.at(i).get()));
    }
    if (!enable_first) {
      WEFT_CHECK(fi_enable(endpoint.get()));
    }
  }
  std::string name() const { return name_of(&endpoint->fid); }

  Domain domain{{.caps = usual_caps | FI_NAMED_RX_CTX, .adjust = [](fi_info& hints) {
                   hints.ep_attr->tx_ctx_cnt = hints.ep_attr->rx_ctx_cnt = context_count;
                 }}};
  Owned<fid_av> av = domain.open_av({.type = FI_AV_TABLE, .rx_ctx_bits = context_bits});
  std::deque<Queue> queues;
  Owned<fid_ep> endpoint;
  std::array<Owned<fid_ep>, context_count> tx;
  std::array<Owned<fid_ep>, context_count> rx;
};

void expect_every_context_to_reach_every_other(const Scalable& from, const Scalable& to) {
  const fi_addr_t peer = insert(from.av.get(), to.name());
  const fi_addr_t source = &from == &to ? peer : insert(to.av.get(), from.name());
  Bytes sent = pattern(200 * KiB);
  for (size_t t = 0; t < context_count; ++t) {
    for (size_t r = 0; r < context_count; ++r) {
      SCOPED_TRACE(testing::Message() << "from context " << t << " to " << r);
      Bytes received(sent.size());
      post_receive(to.rx.at(r).get(), {.buffer = received, .peer = source, .tag = t});
      post_send(from.tx.at(t).get(), {.buffer = sent, .peer = fi_rx_addr(peer, int(r), context_bits), .tag = t});
      from.queues[t].next();
      to.queues[r].next();
      ASSERT_TRUE(same_bytes(received, sent));
    }
  }
}

TEST_P(Endpoints, EveryContextOfAScalableEndpointReachesEveryNamedContext) {
  const PathSettings settings(GetParam());
  const Scalable first(true);
  const Scalable second(false);
  expect_every_context_to_reach_every_other(first, second);
  const Scalable alone(true);
  expect_every_context_to_reach_every_other(alone, alone);
}

TEST_P(Endpoints, AScalableEndpointTalksToAPlainOneAndServesRma) {
  const PathSettings settings(GetParam());
  const Scalable scalable(true);
  const Endpoint plain;
  const fi_addr_t to_plain = insert(scalable.av.get(), plain.name());
  const fi_addr_t to_scalable = plain.insert(scalable.name());
  post_send(scalable.tx[2].get(), {.peer = to_plain, .tag = 1});
  EXPECT_EQ(await_arrival(plain, 1).source, to_scalable);
  uint64_t word = 0;
  uint64_t operand = 42;
  const auto region = scalable.domain.expose(bytes_of(word), 1);
  post_write(plain, {.buffer = bytes_of(operand), .peer = to_scalable, .key = 1});
  plain.tx.next();
  EXPECT_EQ(word, 42U);
}

TEST_P(Endpoints, ClosingAContextFreesItsBuffersAndHarmsNothingElse) {
  enum class Stage { unmatched, under_way, receiver_closes };
  const PathSettings settings(GetParam());
  for (const Stage stage : {Stage::unmatched, Stage::under_way, Stage::receiver_closes}) {
    SCOPED_TRACE(static_cast<int>(stage));
    Scalable first(true);
    Scalable second(true);
    const fi_addr_t to_second = insert(first.av.get(), second.name());
    const fi_addr_t to_first = insert(second.av.get(), first.name());
    const Bytes original = pattern(16 * MiB);
    const Pages sent(original.size());
    const Pages received(original.size());
    std::copy(original.begin(), original.end(), sent.begin());
    post_receive(first.rx[0].get(), {.peer = to_second, .tag = 2});
    post_send(first.tx[0].get(), {.buffer = sent, .peer = to_second, .tag = 1});
    post_send(first.tx[0].get(), {.peer = to_second, .tag = 3, .flags = FI_DELIVERY_COMPLETE});
    first.queues[0].next();
    if (stage != Stage::unmatched) {
      post_receive(second.rx[0].get(), {.buffer = received, .tag = 1});
      progress();
      progress();
    }

    (stage == Stage::receiver_closes ? second.rx : first.tx)[0].reset();
    const Pages& freed = stage == Stage::receiver_closes ? received : sent;
    ASSERT_EQ(mprotect(freed.data(), freed.size(), PROT_NONE), 0);
    if (stage == Stage::under_way) {
      second.queues[0].next();
      EXPECT_TRUE(same_bytes(received, original));
    } else if (stage == Stage::receiver_closes) {
      first.queues[0].next();
    }
    post_send(second.tx[0].get(), {.peer = to_first, .tag = 2});
    second.queues[0].next();
    for (uint64_t tag = 0; tag != 2;) {
      tag = first.queues[0].next().tag;  // The large send may have completed before its context closed.
    }
  }
}

TEST(ScalableEndpoints, RefuseContextsThatDoNotExistAndCloseLast) {
  const Scalable scalable(true);
  Owned<fid_ep> extra;
  EXPECT_EQ(fi_tx_context(scalable.endpoint.get(), context_count, nullptr, Out(extra), nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_rx_context(scalable.endpoint.get(), -1, nullptr, Out(extra), nullptr), -FI_EINVAL);
  ASSERT_EQ(fi_close(&scalable.endpoint->fid), -FI_EBUSY);
  const fi_addr_t nowhere = fi_rx_addr(insert(scalable.av.get(), scalable.name()), context_count, context_bits);
  const ssize_t result = try_send(scalable.tx[0].get(), {.peer = nowhere, .flags = FI_DELIVERY_COMPLETE});
  EXPECT_TRUE(result == -FI_EINVAL || (result == 0 && scalable.queues[0].any().error != 0)) << result;
}

TEST_P(Endpoints, SharedContextsServeSeveralEndpoints) {
  const PathSettings settings(GetParam());
  const auto domain = std::make_shared<Domain>(Options{
      .adjust = [](fi_info& hints) { hints.ep_attr->tx_ctx_cnt = hints.ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT; }});
  Owned<fid_stx> transmit;
  Owned<fid_ep> receive;
  WEFT_CHECK(fi_stx_context(*domain, nullptr, Out(transmit), nullptr));
  WEFT_CHECK(fi_srx_context(*domain, domain->info->rx_attr, Out(receive), nullptr));
  const Options sharing{.before_enable = [&](Endpoint& endpoint) {
    WEFT_CHECK(fi_ep_bind(endpoint, &transmit->fid, 0));
    WEFT_CHECK(fi_ep_bind(endpoint, &receive->fid, 0));
  }};
  const std::array members{Endpoint(domain, sharing), Endpoint(domain, sharing)};
  const Endpoint peer;
  for (const Endpoint& member : members) {
    peer.insert(member.name());
    deliver(member, member.insert(peer.name()), peer);
  }
  for (const size_t size : protocol_sizes) {
    for (const size_t member : {1, 0}) {
      Bytes sent = pattern(size, member);
      Bytes received(size);
      post_send(peer, {.buffer = sent, .peer = member, .tag = 5});
      // One message finds its receive posted, and the other waits for it.
      if (member == 0) {
        progress_for(5ms);
      }
      post_receive(receive.get(), {.buffer = received, .tag = 5, .context = context(member)});
      EXPECT_EQ(members.at(member).rx.next().op_context, context(member));
      peer.tx.next();
      EXPECT_TRUE(same_bytes(received, sent));
    }
  }
  ASSERT_EQ(fi_close(&receive->fid), -FI_EBUSY);
}

}  // namespace
}  // namespace weft::test
