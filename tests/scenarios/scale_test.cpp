// Many endpoints, many peers and many addresses, and what each costs.
#include <sys/resource.h>

#include <deque>

#include "scenarios/job.hpp"

/// Leaves the test unless the soft limit allows `count` descriptors. Raising it is left to `weft exec`.
#define WEFT_REQUIRE_DESCRIPTORS(count)                                       \
  do {                                                                        \
    if (descriptor_limit() < (count)) {                                       \
      WEFT_SKIP("this test needs " + std::to_string(count) + " descriptors"); \
    }                                                                         \
  } while (false)

namespace weft::test {
namespace {

rlim_t descriptor_limit() {
  rlimit limits{};
  require(getrlimit(RLIMIT_NOFILE, &limits), "getrlimit");
  return limits.rlim_cur;
}

/// Endpoints that share a domain, an address vector and a completion queue.
class Crowd {
 public:
  explicit Crowd(size_t count) {
    for (size_t i = 0; i < count; ++i) {
      Owned<fid_ep>& endpoint = endpoints.emplace_back();
      WEFT_CHECK(fi_endpoint(domain, domain.info.get(), Out(endpoint), nullptr));
      WEFT_CHECK(fi_ep_bind(endpoint.get(), &av->fid, 0));
      WEFT_CHECK(fi_ep_bind(endpoint.get(), queue.id(), FI_TRANSMIT | FI_RECV));
      WEFT_CHECK(fi_enable(endpoint.get()));
      names += name_of(&endpoint->fid);
    }
  }

  Domain domain;
  Owned<fid_av> av = domain.open_av({.type = FI_AV_TABLE});
  Queue queue{domain, {.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC}};
  std::vector<Owned<fid_ep>> endpoints;
  std::string names;
};

/// Sleeps rather than polls, since here dozens of processes wait for the few that have a core.
Completion nap_for_entry(const Queue& queue) {
  Completion entry{};
  const ssize_t result = fi_cq_sread(queue, static_cast<fi_cq_tagged_entry*>(&entry), 1, nullptr, 18 * patience / 1ms);
  if (result == -FI_EAVAIL) {
    return queue.any();
  }
  check(result, "fi_cq_sread");
  return entry;
}

class Scale : public Scenario {
  Setting usual_timeout_{"FI_WEFT_TIMEOUT", nullptr};
  Setting usual_linger_{"FI_WEFT_LINGER", nullptr};
};

void all_to_all_on_eight_nodes(size_t processes, size_t each) {
  const size_t total = processes * each;
  WEFT_REQUIRE_NODES(8);
  WEFT_REQUIRE_DESCRIPTORS(each * total * 3 / 2);
  // One machine plays both ends of every connection, and cannot also answer a keepalive on each every 2 s.
  const Setting rare_keepalives("FI_WEFT_TIMEOUT", "900");
  std::vector<std::string> nodes;
  for (size_t i = 0; i < processes; ++i) {
    nodes.push_back("n" + std::to_string(1 + i % 8));
  }
  run_job(nodes, [&](const Rank& rank) {
    std::vector<uint64_t> received(each * total);
    const Crowd crowd(each);
    insert_all(crowd.av.get(), rank.gather(crowd.names), total);
    const auto start = Clock::now();
    // As MPI libraries do it: in step k, each endpoint sends to the one k ahead of it.
    for (size_t step = 0; step < total; ++step) {
      for (size_t i = 0; i < each; ++i) {
        const size_t self = rank.index * each + i;
        const size_t from = (self + total - step) % total;
        const size_t to = (self + step) % total;
        const uint64_t word = self * total + to;
        fid_ep* const endpoint = crowd.endpoints[i].get();
        WEFT_POST(fi_trecv(endpoint, &received[i * total + from], sizeof word, nullptr, from, 0, 0, nullptr));
        WEFT_POST(fi_tinject(endpoint, &word, sizeof word, to, 0));
      }
      if (step % 32 == 31) {
        for (size_t i = 0; i < 32 * each; ++i) {
          const Completion entry = nap_for_entry(crowd.queue);
          ASSERT_EQ(entry.error, 0) << entry;
        }
      }
    }
    for (size_t i = 0; i < received.size(); ++i) {
      ASSERT_EQ(received[i], i % total * total + rank.index * each + i / total);
    }
    rank.barrier();
    if (rank.index == 0) {
      report("all-to-all of " + std::to_string(total) + " endpoints", seconds(Clock::now() - start), "s");
    }
  });
}

TEST_F(Scale, EndpointsOnEightNodesCompleteAnAllToAll) { all_to_all_on_eight_nodes(8, sanitized ? 4 : 16); }

/// What only `make soak` runs.
using Soak = Scale;

// Its 131,000 handshakes take minutes on two cores.
TEST_F(Soak, FiveHundredTwelveEndpointsCompleteAnAllToAll) { all_to_all_on_eight_nodes(32, 16); }

TEST_F(Scale, AnAddressVectorHoldsAMillionEntries) {
  const Server server("n2");
  const Endpoint endpoint;
  // The bytes in which two addresses of one node differ are their secrets and ports; a counter there makes others.
  std::string address = server.address;
  const std::string sibling = Server("n2").address;
  size_t secret = 0;
  const auto differs = [&](size_t at) { return address.at(at) != sibling.at(at); };
  while (differs(secret) + differs(secret + 1) + differs(secret + 2) + differs(secret + 3) + differs(secret + 4) < 5) {
    ++secret;
  }
  constexpr uint32_t count = scaled(1'000'000);
  constexpr uint32_t batch = 1000;
  const size_t before = settled_resident_bytes();
  for (uint32_t number = 0; number < count;) {
    std::string addresses;
    for (const uint32_t end = number + batch; number < end; ++number) {
      memcpy(&address[secret + 4], &number, sizeof number);
      addresses += address;
    }
    insert_all(endpoint.av.get(), addresses, batch);
    if (number == count / 10 || number == count) {
      const size_t growth = settled_resident_bytes() - before;
      report("each of " + std::to_string(number) + " addresses", static_cast<double>(growth) / number, "bytes");
      EXPECT_TRUE(sanitized || growth < 256 * number) << growth;
    }
  }

  std::string found(address.size(), '\0');
  size_t size = found.size();
  WEFT_CHECK(fi_av_lookup(endpoint.av.get(), count - 1, found.data(), &size));
  EXPECT_EQ(found, address);
  Conversation conversation(endpoint, server);
  EXPECT_EQ(conversation.peer, count);
  conversation.round();
}

/// Rank 0 talks to all endpoints of the others at once, in waves of messages that they echo.
class ManyPeers : public Scale, public ::testing::WithParamInterface<Path> {
 protected:
  struct Phase {
    const char* name;
    size_t waves;
    size_t messages_a_wave;
    size_t message_bytes;
  };
  /// The second goes all the way round each shared-memory ring.
  static constexpr std::array phases{Phase{"quiet", 1, 1, 8}, Phase{"busy", 3, 32, 200}};
  static constexpr size_t spoke_processes = 4;

  static void spokes(const Rank& rank, size_t peers) {
    const Crowd crowd(peers / spoke_processes);
    const fi_addr_t hub = insert(crowd.av.get(), rank.gather(""));
    rank.gather(crowd.names);
    for (const Phase& phase : phases) {
      std::vector<Bytes> messages(crowd.endpoints.size(), Bytes(phase.message_bytes));
      const size_t count = messages.size() * phase.waves * phase.messages_a_wave;
      for (size_t i = 0; i < count; ++i) {
        const size_t at = i % messages.size();
        WEFT_POST(fi_trecv(crowd.endpoints[at].get(), messages[at].data(), phase.message_bytes, nullptr, FI_ADDR_UNSPEC,
                           0, 0, context(at)));
      }
      for (size_t i = 0; i < count; ++i) {
        const Completion entry = nap_for_entry(crowd.queue);
        ASSERT_EQ(entry.error, 0) << entry;
        const size_t at = reinterpret_cast<uintptr_t>(entry.op_context) - 1;
        WEFT_POST(fi_tinject(crowd.endpoints.at(at).get(), messages[at].data(), entry.len, hub, 0));
      }
      rank.barrier();
    }
  }

  static void wave(const Endpoint& endpoint, size_t peers, const Phase& phase) {
    const Bytes source = pattern(peers + phase.message_bytes);
    std::vector<Bytes> echoes(peers, Bytes(phase.message_bytes));
    for (size_t i = 0; i < peers * phase.messages_a_wave; ++i) {
      const fi_addr_t peer = i / phase.messages_a_wave;
      expect_tagged(endpoint, echoes[peer], 0, peer);
      WEFT_POST(fi_tinject(endpoint, &source[peer], phase.message_bytes, peer, 0));
    }
    endpoint.rx.drain(peers * phase.messages_a_wave);
    for (fi_addr_t peer = 0; peer < peers; ++peer) {
      ASSERT_TRUE(same_bytes(echoes[peer], std::span(source).subspan(peer, phase.message_bytes)));
    }
  }

  static void hub(const Rank& rank, size_t peers) {
    const Endpoint endpoint;
    rank.gather(endpoint.name());
    const std::string names = rank.gather("");
    const size_t memory = settled_resident_bytes();
    const size_t descriptors = open_descriptors();
    insert_all(endpoint.av.get(), names, peers);
    for (const Phase& phase : phases) {
      for (size_t i = 0; i < phase.waves; ++i) {
        wave(endpoint, peers, phase);
      }
      const auto each = [&](size_t amount) { return static_cast<double>(amount) / static_cast<double>(peers); };
      const std::string what = "each of " + std::to_string(peers) + " " + phase.name + " peers";
      const double kibibytes = (each(settled_resident_bytes()) - each(memory)) / KiB;
      report(what, kibibytes, "KiB");
      report(what, each(open_descriptors() - descriptors), "descriptors");
      EXPECT_TRUE(sanitized || kibibytes < 80) << kibibytes;
      EXPECT_LE(open_descriptors() - descriptors, peers + 8);
      rank.barrier();
    }
  }
};
WEFT_ON_BOTH_PATHS(ManyPeers);

TEST_P(ManyPeers, OneRankTalksToTwoThousandAtADescriptorEach) {
  WEFT_REQUIRE_DESCRIPTORS(scaled(4000));
  for (const size_t peers : {scaled(200), scaled(2000)}) {
    std::vector<std::string> nodes(1 + spoke_processes, node_for(GetParam()));
    nodes[0] = "";
    run_job(nodes, [&](const Rank& rank) { rank.index == 0 ? hub(rank, peers) : spokes(rank, peers); });
  }
}

/// One side of many connections, whose endpoints share an event queue and a completion queue.
class Connections {
 public:
  Connections() { WEFT_CHECK(fi_eq_open(domain_.fabric.get(), &event_attributes_, Out(events_), nullptr)); }

  std::string listen() {
    WEFT_CHECK(fi_passive_ep(domain_.fabric.get(), domain_.info.get(), Out(passive_), nullptr));
    WEFT_CHECK(fi_pep_bind(passive_.get(), &events_->fid, 0));
    WEFT_CHECK(fi_listen(passive_.get()));
    return name_of(&passive_->fid);
  }

  /// Dials `address`, or without one accepts. Each connection carries one message each way.
  void open_and_measure(size_t count, const std::string& address = "") {
    const size_t memory = settled_resident_bytes();
    const size_t descriptors = open_descriptors();
    for (size_t i = 0; i < count; ++i) {
      fid_ep* const endpoint = open(address.empty() ? Info(next_event(FI_CONNREQ)).get() : domain_.info.get());
      WEFT_CHECK(fi_recv(endpoint, nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
      WEFT_CHECK(address.empty() ? fi_accept(endpoint, nullptr, 0) : fi_connect(endpoint, address.data(), nullptr, 0));
      next_event(FI_CONNECTED);
      WEFT_POST(fi_inject(endpoint, nullptr, 0, FI_ADDR_UNSPEC));
      ASSERT_EQ(nap_for_entry(queue_).error, 0);
    }
    const auto each = [&](size_t amount) { return static_cast<double>(amount) / static_cast<double>(count); };
    const std::string what =
        "each of " + std::to_string(count) + (address.empty() ? " accepted" : " dialled") + " endpoints";
    const double kibibytes = (each(settled_resident_bytes()) - each(memory)) / KiB;
    report(what, kibibytes, "KiB");
    report(what, each(open_descriptors() - descriptors), "descriptors");
    EXPECT_TRUE(sanitized || kibibytes < 32) << kibibytes;
    EXPECT_LE(open_descriptors() - descriptors, (address.empty() ? count : 2 * count) + 16);
  }

 private:
  fid_ep* open(fi_info* info) {
    Owned<fid_ep>& endpoint = endpoints_.emplace_back();
    WEFT_CHECK(fi_endpoint(domain_, info, Out(endpoint), nullptr));
    WEFT_CHECK(fi_ep_bind(endpoint.get(), &events_->fid, 0));
    WEFT_CHECK(fi_ep_bind(endpoint.get(), queue_.id(), FI_TRANSMIT | FI_RECV));
    WEFT_CHECK(fi_enable(endpoint.get()));
    return endpoint.get();
  }
  fi_info* next_event(uint32_t expected) const {
    uint32_t kind = 0;
    fi_eq_cm_entry entry{};
    WEFT_CHECK(fi_eq_sread(events_.get(), &kind, &entry, sizeof entry, patience / 1ms, 0));
    EXPECT_EQ(kind, expected);
    return entry.info;
  }

  Domain domain_{Options{.caps = FI_MSG, .type = FI_EP_MSG}};
  fi_eq_attr event_attributes_{.wait_obj = FI_WAIT_UNSPEC};
  Owned<fid_eq> events_;
  Queue queue_{domain_, {.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_UNSPEC}};
  Owned<fid_pep> passive_;
  std::vector<Owned<fid_ep>> endpoints_;
};

TEST_P(ManyPeers, AConnectedEndpointCostsAboutWhatAPeerDoes) {
  constexpr size_t count = scaled(1000);
  WEFT_REQUIRE_DESCRIPTORS(3 * count);
  run_job({"", node_for(GetParam())}, [&](const Rank& rank) {
    Connections connections;
    const std::string address = rank.gather(rank.index == 0 ? connections.listen() : "");
    connections.open_and_measure(count, rank.index == 0 ? "" : address);
    rank.barrier();
  });
}

}  // namespace
}  // namespace weft::test
