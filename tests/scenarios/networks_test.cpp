// Nodes with many interfaces, odd ones or none.
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/if_tun.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include <fstream>

#include "scenarios/job.hpp"

namespace weft::test {
namespace {

class Networks : public Scenario {
 protected:
  /// Gives n1 and n2 the addresses PREFIX1 and PREFIX2 on a link.
  void number(const std::string& link, const std::string& prefix) {
    const char* rest = mentions(prefix, ":") ? "/64 nodad" : "/24";
    run("n1", "ip address add dev " + link + " " + prefix + "1" + rest);
    run("n2", "ip address add dev " + link + " " + prefix + "2" + rest);
  }

  void remove_usual_addresses() {
    for (const char* node : {"n1", "n2"}) {
      run(node, "ip address flush dev eth0");
    }
  }

  /// Talks from n1 to a new server on n2, and returns the connection that carried it.
  std::string talk(const std::function<void()>& prepare = {}) {
    const Server server("n2", {}, prepare);
    const Endpoint endpoint;
    Conversation(endpoint, server).round();
    return connections("n1");
  }
};

std::string address_text(const Endpoint& endpoint) {
  std::array<char, 512> text{};
  size_t size = text.size();
  return fi_av_straddr(endpoint.av.get(), endpoint.name().data(), text.data(), &size);
}

TEST_F(Networks, ABridgeWithTheSameAddressOnBothNodesIsPassedOver) {
  for (const char* node : {"n1", "n2"}) {
    run(node, "ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0");
  }
  remove_usual_addresses();
  add_link("eth1", "n1", "n2");
  number("eth1", "10.78.0.");
  EXPECT_TRUE(mentions(talk(), "10.78.0.2:"));
}

TEST_F(Networks, ARefusalByThisNodesOwnBridgeSaysNothingAboutThePeer) {
  const Setting longer("FI_WEFT_TIMEOUT", "8");
  for (const char* node : {"n1", "n2"}) {
    run(node, "ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0");
  }
  const Server server("n2");
  const Endpoint endpoint;
  Conversation conversation(endpoint, server);
  unplug("n2");
  conversation.start();
  doze(4s);
  plug_in("n2");
  conversation.finish();
}

TEST_F(Networks, AWrongEndpointBehindADuplicateAddressGetsNothing) {
  // Neither its name nor its speed gives this link away, and its MTU ranks it first.
  add_link("local0", "n1", "n3");
  add_link("local1", "n2", "n3");
  run("n2", "ip link set local1 mtu 9000; ip address add 192.168.122.1/24 dev local1");
  run("n3", "ip address add 192.168.122.1/24 dev local0");
  // From n1, the server's best address leads first to n3, and then to n1 itself.
  for (const auto& [own_address, impostors_node] : {std::pair{"192.168.122.2", "n3"}, {"192.168.122.1", ""}}) {
    run("n1", std::string("ip address flush local0; ip address add dev local0 ") + own_address + "/24");
    const Setting one_port("FI_WEFT_PORT_RANGE", "20000-20000");
    const Server server("n2");
    const Server impostor(impostors_node);
    const Setting any_port("FI_WEFT_PORT_RANGE", nullptr);
    const Endpoint endpoint;
    Conversation(endpoint, server).round();
    EXPECT_TRUE(mentions(connections("n1"), "10.77.0.2:20000"));

    Conversation conversation(endpoint, impostor);
    conversation.round();
    EXPECT_EQ(conversation.earlier_atomics(), 0U);
  }
}

TEST_F(Networks, ADeadEndCostsLessThanASecondHoweverItIsRanked) {
  add_link("fast0", "n1", "n2");
  number("fast0", "10.78.0.");
  run("n2", "ip link set fast0 mtu 9000; ip tuntap add tun0 mode tun; ip address add 10.8.0.2/24 dev tun0");
  run("n2", "ip link set tun0 up");
  run("n1", "ip route add 10.8.0.0/24 dev fast0");
  filter("n2", "iifname fast0 drop");
  const auto start = Clock::now();
  EXPECT_TRUE(mentions(talk(), "10.77.0.2:"));
  EXPECT_LT(seconds(Clock::now() - start), seconds(1s + slack));
}

TEST_F(Networks, GlobalIpv6AloneWorks) {
  remove_usual_addresses();
  number("eth0", "fd77::");
  EXPECT_TRUE(mentions(talk(), "[fd77::2]:"));
}

TEST_F(Networks, LinkLocalIpv6AloneWorksAcrossUnequalInterfaceIndexes) {
  remove_usual_addresses();
  add_link("eth1", "n1", "n2");
  for (const char* node : {"n1", "n2"}) {
    run(node, "ip address flush dev eth1");
  }
  number("eth1", "fe80::");
  EXPECT_TRUE(mentions(talk(), "[fe80::2]"));
}

TEST_F(Networks, CandidatesKeepTheirOrderWithLinkLocalLast) {
  remove_usual_addresses();
  for (const char* prefix : {"fe80::", "fd77::", "10.77.0."}) {
    number("eth0", prefix);
  }
  for (int query = 0; query < 100; ++query) {
    const std::string text = address_text(Endpoint());
    ASSERT_LT(text.find("10.77.0.1"), text.find("fd77::1")) << text;
    ASSERT_LT(text.find("fd77::1"), text.find("fe80::1")) << text;
  }
}

/// Makes a bridge report 100 Gb/s while this process lives: it goes by its fastest port, and a tap's speed can be set.
void speed_up(const std::string& bridge) {
  ifreq request{};
  strcpy(request.ifr_name, "tap0");
  request.ifr_flags = IFF_TAP;
  require(ioctl(require(open("/dev/net/tun", O_RDWR | O_CLOEXEC), "/dev/net/tun"), TUNSETIFF, &request), "TUNSETIFF");
  ethtool_cmd settings{.cmd = ETHTOOL_SSET, .duplex = DUPLEX_FULL};
  ethtool_cmd_speed_set(&settings, 100'000);
  request.ifr_data = reinterpret_cast<char*>(&settings);
  require(ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCETHTOOL, &request), "setting a tap's speed");
  ASSERT_EQ(system(("ip link set tap0 up master " + bridge).c_str()), 0);
}

TEST_F(Networks, TheFasterOfTwoLinksIsChosenEveryTime) {
  add_link("eth1", "n1", "n2");
  run("n1", "ip address add 10.78.0.1/24 dev eth1");
  run("n2", "ip link add hsn0 up type bridge; ip link set eth1 master hsn0; ip address add 10.78.0.2/24 dev hsn0");
  const Server server("n2", {}, [] { speed_up("hsn0"); });
  for (int attempt = 0; attempt < 10; ++attempt) {
    const Endpoint endpoint;
    Conversation(endpoint, server).round();
    ASSERT_TRUE(mentions(connections("n1"), "10.78.0.2:"));
  }
}

TEST_F(Networks, OfEqualSpeedsTheLargerMtuIsChosen) {
  add_link("eth1", "n1", "n2");
  number("eth1", "10.78.0.");
  for (const char* node : {"n1", "n2"}) {
    run(node, "ip link set eth1 mtu 9000");
  }
  EXPECT_TRUE(mentions(talk(), "10.78.0.2:"));
}

TEST_F(Networks, TheInterfaceSettingTakesNamesAndSubnets) {
  add_link("eth1", "n1", "n2");
  number("eth1", "10.78.0.");
  number("eth1", "fd78::");
  for (const auto& [value, address] : {std::pair{"eth1", "10.78.0.2:"},
                                       {"eth0", "10.77.0.2:"},
                                       {" ETH1 ,eth0", "10.78.0.2:"},
                                       {"10.78.0.0/24", "10.78.0.2:"},
                                       {"fd78::/64", "[fd78::2]:"}}) {
    const Setting choice("FI_WEFT_IFACE", value);
    EXPECT_TRUE(mentions(talk(), address)) << value;
  }
}

TEST_F(Networks, TheInterfaceSettingLeavesThePortClosedOnTheOthers) {
  add_link("eth1", "n1", "n2");
  number("eth1", "10.78.0.");
  number("eth1", "fd78::");
  const Setting choice("FI_WEFT_IFACE", "eth1");
  const Setting port("FI_WEFT_PORT_RANGE", "20000");
  const Endpoint endpoint;
  EXPECT_EQ(run("n1", "ss -Hltn | awk '{ print $4 }' | LC_ALL=C sort"), "10.78.0.1:20000\n[fd78::1]:20000\n");
}

TEST_F(Networks, AWrongSettingIsRefusedWithTheValidChoices) {
  for (const auto& [name, value, choice] : {std::tuple{"FI_WEFT_IFACE", "eth9", "eth0"},
                                            {"FI_WEFT_IFACE", "10.99.0.0/24", "10.77.0.1"},
                                            {"FI_WEFT_IFACE", "10.77.0.0/33", "eth0"},
                                            {"FI_WEFT_PORT_RANGE", "20100-20000", "65535"},
                                            {"FI_WEFT_PORT_RANGE", "20000-70000", "65535"},
                                            {"FI_WEFT_PORT_RANGE", "many", "65535"}}) {
    const Setting wrong(name, value);
    const LogCapture log;
    Info info;
    EXPECT_EQ(try_get_info({}, info), -FI_ENODATA) << value;
    for (const char* part : {name, value, choice}) {
      EXPECT_TRUE(mentions(log.text(), part));
    }
  }
}

TEST_F(Networks, AJobRunsWithOnlyLoopbackAndWithNotEvenThat) {
  for (const char* state : {"up", "down"}) {
    SCOPED_TRACE(state);
    const Child offline([&](const Channel&) {
      require(unshare(CLONE_NEWNET), "unshare");
      ASSERT_EQ(system((std::string("ip link set lo ") + state).c_str()), 0);
      run_job({"", ""}, [](const Rank& rank) { all_to_all(rank); });
    });
  }
}

TEST_F(Networks, AnUnknownHostNameIsNeverLookedUp) {
  const Child node([](const Channel&) {
    require(unshare(CLONE_NEWNS | CLONE_NEWUTS), "unshare");
    const std::string name = "nobody-knows.invalid";
    require(sethostname(name.data(), name.size()), "sethostname");
    std::ofstream("/run/weft/resolv.conf") << "nameserver 127.0.0.1\n";
    // Where the file is missing, or links into the /run that the cluster hides, the resolver asks 127.0.0.1 anyway.
    if (access("/etc/resolv.conf", F_OK) == 0) {
      require(mount("/run/weft/resolv.conf", "/etc/resolv.conf", nullptr, MS_BIND, nullptr), "mount");
    }
    const int resolver = require(socket(AF_INET, SOCK_DGRAM, 0), "socket");
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(53), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    require(bind(resolver, reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind");

    run_job({"", "", "n2"}, [](const Rank& rank) { all_to_all(rank); });
    EXPECT_EQ(recv(resolver, nullptr, 0, MSG_DONTWAIT), -1) << "the resolver was asked";
  });
}

}  // namespace
}  // namespace weft::test
