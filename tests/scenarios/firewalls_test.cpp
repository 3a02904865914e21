// Address translation, and filters that leave few ports open.
#include <deque>

#include "scenarios/traffic.hpp"

namespace weft::test {
namespace {

/// n2 has a private address behind n3, which lets no connection in.
class BehindNat : public Scenario {
 protected:
  void SetUp() override {
    Scenario::SetUp();
    if (IsSkipped() || HasFailure()) {
      return;
    }
    add_link("inside", "n2", "n3");
    run("n3", R"(
      ip address add 192.168.9.3/24 dev inside
      echo 1 >/proc/sys/net/ipv4/ip_forward
      nft 'table ip scenario {
        chain out { type nat hook postrouting priority 100; oifname eth0 masquerade; }
        chain through { type filter hook forward priority 0; iifname eth0 ct state new drop; }
      }')");
    run("n2", "ip address flush dev eth0; ip address add 192.168.9.2/24 dev inside");
    run("n2", "ip route add default via 192.168.9.3");
    run("n1", "ip route add 192.168.9.0/24 via 10.77.0.3");
  }

  /// Sends a request, and serves reads of its memory until it has the reply and the parent's word.
  static void client(const Channel& parent) {
    const Bytes memory = pattern(MiB);
    const Endpoint endpoint;
    const auto region = endpoint.domain->expose(memory, served_key);
    Bytes reply(MiB);
    expect_tagged(endpoint, reply, 0);
    post_tagged(endpoint, parent.introduce(endpoint), {}, 0);
    EXPECT_EQ(doze_for_entry(endpoint.rx).error, 0);
    EXPECT_TRUE(same_bytes(reply, memory));
    parent.wait_idle();
  }

  static fi_addr_t await_request(const Child& child, const Endpoint& endpoint) {
    child.introduce(endpoint);
    expect_tagged(endpoint, {}, 0);
    return endpoint.rx.next().source;
  }
};

TEST_F(BehindNat, AClientIsAnsweredAndReadOverItsOwnConnectionEvenAfterAReset) {
  const Child child("n2", client);
  const Endpoint endpoint;
  const fi_addr_t peer = await_request(child, endpoint);
  Bytes memory(MiB);
  WEFT_POST(fi_read(endpoint, memory.data(), memory.size(), nullptr, peer, 0, served_key, nullptr));
  endpoint.tx.next();
  EXPECT_TRUE(mentions(connections("n1"), "10.77.0.3"));

  EXPECT_EQ(reset_connections("n1"), 1U);
  post_tagged(endpoint, peer, memory, 0);
  endpoint.tx.next();
  child.signal();
}

TEST_F(BehindNat, AKilledClientFailsItsWorkWithinTheTimeout) {
  Child child("n2", client);
  const Endpoint endpoint;
  const fi_addr_t peer = await_request(child, endpoint);
  stop(child);
  const DoomedWork work(endpoint, peer);
  child.kill();
  work.expect_failure(timeout);
}

using PortRange = Scenario;

TEST_F(PortRange, FourOpenPortsServeFourEndpointsAndAFifthNamesTheRange) {
  filter("n2", "tcp flags == syn tcp dport != 20000-20003 drop");
  const Endpoint endpoint;
  const Setting range("FI_WEFT_PORT_RANGE", "20000-20003");
  std::deque<Server> servers;
  for (int i = 0; i < 4; ++i) {
    Conversation(endpoint, servers.emplace_back("n2")).round();
  }
  Child("n2", [](const Channel&) {
    const LogCapture log;
    EXPECT_THROW(Endpoint(), std::runtime_error);
    EXPECT_TRUE(mentions(log.text(), "20000-20003"));
    EXPECT_TRUE(mentions(log.text(), "FI_WEFT_PORT_RANGE"));
  }).join();

  servers.pop_front();
  Conversation(endpoint, servers.emplace_back("n2")).round();
}

TEST_F(PortRange, ABlockedConnectTimesOutNamingAddressAndPort) {
  filter("n2", "tcp dport 20010 drop");
  const Server server("n2", {}, [] { setenv("FI_WEFT_PORT_RANGE", "20010-20010", 1); });
  const Endpoint endpoint;
  const Completion failure = DoomedWork(endpoint, endpoint.insert(server.address)).expect_failure(timeout);
  EXPECT_EQ(failure.error, FI_ETIMEDOUT);
  EXPECT_TRUE(mentions(failure.cause, "10.77.0.2"));
  EXPECT_TRUE(mentions(failure.cause, "20010"));
}

}  // namespace
}  // namespace weft::test
