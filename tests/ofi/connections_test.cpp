// FI_EP_MSG: fi_cm(3) and fi_eq(3).
#include <netinet/in.h>

#include <cstring>
#include <set>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

constexpr uint64_t connected_caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC;
constexpr const char* port = "27300";

struct Event {
  uint32_t kind = 0;
  int error = 0;
  fid* object = nullptr;
  Info info;
  /// The connection data, or of an error its details.
  std::string data;
  std::string cause;
};

class Events {
 public:
  explicit Events(fid_fabric* fabric, fi_eq_attr attr = {.wait_obj = FI_WAIT_UNSPEC}) {
    WEFT_CHECK(fi_eq_open(fabric, &attr, Out(queue_), nullptr));
  }
  operator fid_eq*() const { return queue_.get(); }
  fid* id() const { return &queue_->fid; }

  /// Sleeps for the next event, with no other progress, as a server does.
  Event next() const {
    Event event;
    std::vector<char> buffer(4 * KiB);
    const ssize_t size = fi_eq_sread(*this, &event.kind, buffer.data(), buffer.size(), patience / 1ms, 0);
    if (size == -FI_EAVAIL) {
      fi_eq_err_entry entry{.err_data = buffer.data(), .err_data_size = buffer.size()};
      WEFT_CHECK(fi_eq_readerr(*this, &entry, 0));
      event.error = entry.err;
      event.object = entry.fid;
      event.data.assign(buffer.data(), entry.err_data_size);
      event.cause = fi_eq_strerror(*this, entry.prov_errno, entry.err_data, nullptr, 0);
      return event;
    }
    check(size, "fi_eq_sread");
    const auto* entry = reinterpret_cast<const fi_eq_cm_entry*>(buffer.data());
    event.object = entry->fid;
    event.info.reset(event.kind == FI_CONNREQ ? entry->info : nullptr);
    event.data.assign(buffer.data() + sizeof *entry, buffer.data() + size);
    return event;
  }

  Event expect(uint32_t kind) const {
    Event event = next();
    if (event.error != 0 || event.kind != kind) {
      throw std::runtime_error("expected event " + std::to_string(kind) + ", found " + std::to_string(event.kind) +
                               " with error " + std::to_string(event.error) + " " + event.cause);
    }
    return event;
  }

  bool stays_empty() const {
    uint32_t kind = 0;
    std::array<char, KiB> buffer{};
    return fi_eq_sread(*this, &kind, buffer.data(), buffer.size(), 10, 0) == -FI_EAGAIN;
  }

 private:
  Owned<fid_eq> queue_;
};

Info info_for(const char* node, const char* service, uint64_t flags, uint32_t format = FI_FORMAT_UNSPEC) {
  return get_info({.caps = connected_caps,
                   .type = FI_EP_MSG,
                   .node = node,
                   .service = service,
                   .getinfo_flags = flags,
                   .adjust = [format](fi_info& hints) { hints.addr_format = format; }});
}

struct Server {
  explicit Server(Info info = info_for(nullptr, port, FI_SOURCE)) : domain(std::move(info)) {
    WEFT_CHECK(fi_passive_ep(domain.fabric.get(), domain.info.get(), Out(passive), nullptr));
    WEFT_CHECK(fi_pep_bind(passive.get(), events.id(), 0));
  }
  void listen() const { WEFT_CHECK(fi_listen(passive.get())); }

  Domain domain;
  Events events{domain.fabric.get()};
  Owned<fid_pep> passive;
};

/// One end of a connection.
struct End {
  End(const Domain& domain, fi_info* info) : events(domain.fabric.get()), tx(domain), rx(domain) {
    WEFT_CHECK(fi_endpoint(domain, info, Out(endpoint), nullptr));
    WEFT_CHECK(fi_ep_bind(*this, events.id(), 0));
    WEFT_CHECK(fi_ep_bind(*this, tx.id(), FI_TRANSMIT));
    WEFT_CHECK(fi_ep_bind(*this, rx.id(), FI_RECV));
    WEFT_CHECK(fi_enable(*this));
  }
  operator fid_ep*() const { return endpoint.get(); }

  Events events;
  Queue tx;
  Queue rx;
  Owned<fid_ep> endpoint;
};

struct Client : Domain, End {
  explicit Client(Info answer = info_for("127.0.0.1", port, 0)) : Domain(std::move(answer)), End(*this, info.get()) {}
  void connect(const std::string& data = "") const {
    WEFT_CHECK(fi_connect(*this, info->dest_addr, data.data(), data.size()));
  }
};

std::unique_ptr<End> accept(const Server& server, const Client& client) {
  auto end = std::make_unique<End>(server.domain, server.events.expect(FI_CONNREQ).info.get());
  WEFT_CHECK(fi_accept(*end, nullptr, 0));
  client.events.expect(FI_CONNECTED);
  end->events.expect(FI_CONNECTED);
  return end;
}

void expect_transfer(const End& from, const End& to, size_t size = 8) {
  Bytes sent = pattern(size, size);
  Bytes received(size);
  post_receive(to, {.buffer = received});
  post_send(from, {.buffer = sent, .peer = 0});
  EXPECT_EQ(to.rx.next().len, size);
  from.tx.next();
  EXPECT_TRUE(same_bytes(received, sent));
}

class Connections : public OnPath {
 protected:
  Connections() { server.listen(); }

  std::unique_ptr<End> establish() {
    client.connect();
    return accept(server, client);
  }

  PathSettings settings{GetParam()};
  Server server;
  Client client;
};
WEFT_ON_PATHS(Connections, shm_and_tcp);

TEST_P(Connections, CarryConnectionDataOfTheAdvertisedSizeBothWays) {
  size_t limit = 0;
  size_t length = sizeof limit;
  WEFT_CHECK(fi_getopt(&server.passive->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &limit, &length));
  ASSERT_GE(limit, 64U);
  const std::string question(limit, 'q');
  const std::string answer(limit, 'a');
  client.connect(question);
  const Event request = server.events.expect(FI_CONNREQ);
  EXPECT_EQ(request.object, &server.passive->fid);
  EXPECT_EQ(request.data, question);
  const End accepted(server.domain, request.info.get());
  WEFT_CHECK(fi_accept(accepted, answer.data(), answer.size()));
  const Event connected = client.events.expect(FI_CONNECTED);
  EXPECT_EQ(connected.object, &client.endpoint->fid);
  EXPECT_EQ(connected.data, answer);
  EXPECT_EQ(accepted.events.expect(FI_CONNECTED).object, &accepted.endpoint->fid);
}

TEST_P(Connections, CarryEveryKindOfOperation) {
  const auto accepted = establish();
  for (const size_t size : protocol_sizes) {
    expect_transfer(*accepted, client, size);
    expect_transfer(client, *accepted, size);
  }
  // A connected endpoint ignores the address.
  post_receive(*accepted, {.peer = 77, .tag = 5});
  post_send(client, {.peer = FI_ADDR_UNSPEC, .tag = 5});
  EXPECT_EQ(accepted->rx.next().tag, 5U);
  uint64_t word = 0;
  uint64_t operand = 21;
  uint64_t fetched = 0;
  const auto region = server.domain.expose(bytes_of(word), 1);
  post_write(client, {.buffer = bytes_of(operand), .key = 1});
  post_sum(client, {.buffer = bytes_of(operand), .key = 1});
  post_read(client, {.buffer = bytes_of(fetched), .key = 1});
  client.tx.drain(4);
  EXPECT_EQ(fetched, 42U);
}

TEST_P(Connections, ReceivesMayBePostedBeforehandButNotSends) {
  post_receive(client, {.context = context(1)});
  EXPECT_LT(try_send(client, {}), 0);
  const auto accepted = establish();
  post_send(*accepted, {});
  EXPECT_EQ(client.rx.next().op_context, context(1));
  EXPECT_LT(fi_connect(client, client.info->dest_addr, nullptr, 0), 0);
}

TEST_P(Connections, ARejectionBringsItsDataAndTheServerGoesOn) {
  client.connect();
  WEFT_CHECK(fi_reject(server.passive.get(), server.events.expect(FI_CONNREQ).info->handle, "not today", 9));
  const Event refusal = client.events.next();
  EXPECT_EQ(refusal.error, FI_ECONNREFUSED);
  EXPECT_EQ(refusal.object, &client.endpoint->fid);
  EXPECT_EQ(refusal.data, "not today");
  const Client second;
  second.connect();
  expect_transfer(second, *accept(server, second));
}

TEST_P(Connections, EitherSideIsToldOfTheOthersShutdownAfterItsLastMessage) {
  for (const bool by_client : {true, false}) {
    const Client fresh;
    fresh.connect();
    const auto accepted = accept(server, fresh);
    const End& leaving = by_client ? static_cast<const End&>(fresh) : *accepted;
    const End& staying = by_client ? *accepted : static_cast<const End&>(fresh);
    post_receive(staying, {});
    WEFT_POST(fi_inject(leaving, nullptr, 0, 0));
    WEFT_CHECK(fi_shutdown(leaving, 0));
    EXPECT_EQ(staying.events.expect(FI_SHUTDOWN).object, &staying.endpoint->fid);
    staying.rx.next();
    EXPECT_TRUE(staying.events.stays_empty());
    for (const End* end : {&leaving, &staying}) {
      const ssize_t result = try_send(*end, {});
      EXPECT_NE(result, -FI_EAGAIN);
      EXPECT_TRUE(result < 0 || end->tx.any().error != 0);
    }
  }
}

TEST_P(Connections, ShuttingDownCancelsWhatHoldsABufferBeforeItReturns) {
  Bytes large(4 * MiB);
  for (const bool is_read : {false, true}) {
    const Client fresh;
    fresh.connect();
    const auto accepted = accept(server, fresh);
    post_receive(fresh, {});
    // The fence keeps the read from ever starting.
    post_send(fresh, {.flags = FI_MATCH_COMPLETE});
    is_read ? post_read(fresh, {.buffer = large, .flags = FI_FENCE}) : post_send(fresh, {.buffer = large});
    WEFT_CHECK(fi_shutdown(fresh, 0));
    for (const Queue* queue : {&fresh.rx, &fresh.tx, &fresh.tx}) {
      EXPECT_EQ(queue->poll().value_or(Completion{}).error, FI_ECANCELED);
    }
    accepted->events.expect(FI_SHUTDOWN);
  }
}

TEST_P(Connections, ShuttingDownDeliversEverySendThatCompletedWhateverIsQueuedBehind) {
  WEFT_REQUIRE_NODES(1);
  struct SlowLoopback {
    SlowLoopback() { EXPECT_EQ(system("tc qdisc add dev lo root tbf rate 100mbit burst 128k latency 20ms"), 0); }
    ~SlowLoopback() { EXPECT_EQ(system("tc qdisc delete dev lo root"), 0); }
  } const slow;
  const auto accepted = establish();
  expect_transfer(client, *accepted, MiB);  // This earns the credit to complete far more than the socket holds.
  constexpr size_t count = 1000;
  Bytes sent = pattern(count + 8 * KiB);
  for (size_t i = 0; i < count; ++i) {
    post_send(client, {.buffer = std::span(sent).subspan(i, 8 * KiB), .peer = 0, .context = context(i)});
  }
  progress_for(20ms);
  WEFT_CHECK(fi_shutdown(client, 0));
  std::set<size_t> completed;
  for (size_t i = 0; i < count; ++i) {
    if (const Completion entry = client.tx.any(); entry.error == 0) {
      completed.insert(reinterpret_cast<uintptr_t>(entry.op_context) - 1);
    }
  }
  ASSERT_FALSE(completed.empty());
  accepted->events.expect(FI_SHUTDOWN);
  Bytes received(8 * KiB);
  for (const size_t i : completed) {
    post_receive(*accepted, {.buffer = received});
    accepted->rx.next();
    ASSERT_TRUE(same_bytes(received, std::span(sent).subspan(i, 8 * KiB)));
  }
}

TEST_P(Connections, AnAcceptingEndpointNeedsItsListenersAuthorizationKey) {
  client.connect();
  const Event request = server.events.expect(FI_CONNREQ);
  set_auth_key(*request.info->ep_attr, "red");
  Owned<fid_ep> endpoint;
  EXPECT_EQ(fi_endpoint(server.domain, request.info.get(), Out(endpoint), nullptr), -FI_EACCES);
  EXPECT_EQ(client.events.next().error, FI_ECONNREFUSED);
}

TEST_P(Connections, ClosingIsAShutdownToo) {
  establish().reset();
  EXPECT_EQ(client.events.next().kind, FI_SHUTDOWN);
}

TEST_P(Connections, OutliveTheirListenerAndKeepApart) {
  const Client second;
  const auto first_end = establish();
  second.connect();
  const auto second_end = accept(server, second);
  server.passive.reset();
  post_receive(*first_end, {});
  expect_transfer(second, *second_end);
  EXPECT_TRUE(first_end->rx.stays_empty());
  post_send(client, {});
  first_end->rx.next();
}

TEST_P(Connections, ARequestThatIsNeverAnsweredFailsWhenTheListenerCloses) {
  client.connect();
  server.events.expect(FI_CONNREQ);
  server.passive.reset();
  EXPECT_NE(client.events.next().error, 0);
}

TEST_P(Connections, ARequestIsRejectedWhenItsEndpointClosesWithoutAccepting) {
  client.connect();
  std::make_unique<End>(server.domain, server.events.expect(FI_CONNREQ).info.get()).reset();
  EXPECT_EQ(client.events.next().error, FI_ECONNREFUSED);
}

TEST_P(Connections, KeepTheirEventQueues) {
  const Events other(server.domain.fabric.get());
  EXPECT_EQ(fi_pep_bind(server.passive.get(), other.id(), 0), -FI_EINVAL);
  EXPECT_EQ(fi_ep_bind(client, other.id(), 0), -FI_EINVAL);
}

TEST_P(Connections, NobodyListeningIsARefusal) {
  server.passive.reset();
  client.connect();
  EXPECT_EQ(client.events.next().error, FI_ECONNREFUSED);
}

TEST_P(Connections, ASecondListenerOnThePortIsRefused) {
  try {
    Server().listen();
    ADD_FAILURE() << "two passive endpoints listen on one port";
  } catch (const std::runtime_error& error) {
    EXPECT_TRUE(mentions(error.what(), fi_strerror(FI_EADDRINUSE)));
  }
}

TEST(Listeners, WithoutAServiceAreReachedByTheirName) {
  const Server server(info_for(nullptr, nullptr, 0));
  server.listen();
  const Client client(info_for(nullptr, nullptr, 0));
  WEFT_CHECK(fi_connect(client, name_of(&server.passive->fid).data(), nullptr, 0));
  expect_transfer(client, *accept(server, client));
}

TEST(Listeners, TakeASocketAddressFromSetnameAndPeersReportIt) {
  const Server server(info_for(nullptr, nullptr, 0, FI_SOCKADDR_IN));
  sockaddr_in address{AF_INET, htons(27301), {htonl(INADDR_LOOPBACK)}};
  WEFT_CHECK(fi_setname(&server.passive->fid, &address, sizeof address));
  server.listen();
  const std::string name = name_of(&server.passive->fid);
  EXPECT_EQ(name, std::string(reinterpret_cast<char*>(&address), sizeof address));
  const Client client(info_for("127.0.0.1", "27301", 0, FI_SOCKADDR_IN));
  client.connect();
  const auto accepted = accept(server, client);
  sockaddr_in peer{};
  size_t size = sizeof peer;
  WEFT_CHECK(fi_getpeer(client, &peer, &size));
  EXPECT_EQ(peer.sin_port, address.sin_port);
  WEFT_CHECK(fi_getpeer(*accepted, &peer, &size));
  EXPECT_EQ(peer.sin_family, AF_INET);
}

using Servers = BetweenProcesses;
WEFT_ON_PATHS(Servers, shm_and_tcp);

TEST_P(Servers, ThatGiveOnlyAServiceAreReachedByHostNameAndLearnOfADeath) {
  Child child(node(), [](Channel& parent) {
    parent.wait();
    const Client client(info_for(GetParam() == Path::tcp ? "n1" : "localhost", port, 0));
    client.connect();
    client.events.expect(FI_CONNECTED);
    WEFT_POST(fi_injectdata(client, nullptr, 0, 42, 0));
    parent.wait();
  });
  const Server server;
  server.listen();
  child.signal();
  const End accepted(server.domain, server.events.expect(FI_CONNREQ).info.get());
  post_receive(accepted, {});
  WEFT_CHECK(fi_accept(accepted, nullptr, 0));
  accepted.events.expect(FI_CONNECTED);
  EXPECT_EQ(accepted.rx.next().data, 42U);
  child.kill();
  const Event ending = accepted.events.next();
  EXPECT_TRUE(ending.kind == FI_SHUTDOWN || ending.error != 0);
}

TEST(EventQueue, ReportsRegistrationsOnRequest) {
  Domain domain;
  const Events events(domain.fabric.get());
  WEFT_CHECK(fi_domain_bind(domain, events.id(), uint64_t{1} << 59));  // FI_REG_MR, whose macro warns in 2.x.
  uint64_t word = 0;
  auto region = domain.expose(bytes_of(word), 1);
  EXPECT_EQ(events.expect(FI_MR_COMPLETE).object, &region->fid);
  region.reset();
  domain.domain.reset();
}

TEST(EventQueue, KeepsWrittenEventsInOrderAndLetsThemBePeeked) {
  const Domain domain;
  const Events events(domain.fabric.get(), {.size = 8, .flags = FI_WRITE});
  uint32_t kind = 0;
  fi_eq_entry entry{};
  fi_eq_err_entry error{};
  EXPECT_EQ(fi_eq_read(events, &kind, &entry, sizeof entry, 0), -FI_EAGAIN);
  EXPECT_EQ(fi_eq_readerr(events, &error, 0), -FI_EAGAIN);
  for (entry.data = 0; entry.data < 8; ++entry.data) {
    ASSERT_EQ(fi_eq_write(events, FI_NOTIFY, &entry, sizeof entry, 0), sizeof entry);
  }
  for (uint64_t data = 0; data < 8; ++data) {
    for (const uint64_t flags : {FI_PEEK, 0ULL}) {
      ASSERT_EQ(fi_eq_read(events, &kind, &entry, sizeof entry, flags), sizeof entry);
      EXPECT_EQ(kind, FI_NOTIFY);
      EXPECT_EQ(entry.data, data);
    }
  }
  EXPECT_EQ(fi_eq_read(events, &kind, &entry, sizeof entry, 0), -FI_EAGAIN);
}

}  // namespace
}  // namespace weft::test
