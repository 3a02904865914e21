// Which interfaces lead to a peer, and which of them take stripes.
#include "link/kernel/rails.hpp"

#include <gtest/gtest.h>

namespace weft::link::kernel {
namespace {

class Rails : public testing::Test {
 protected:
  static os::Ip ip(const std::string& text) { return os::Ip::parse(text).value(); }

  os::Interface& add(const char* name, const char* address, uint32_t megabits_per_second) {
    const auto index = static_cast<uint32_t>(interfaces.size() + 1);
    return interfaces.emplace_back(os::Interface{name, index, ip(address), 24, megabits_per_second, 1500, true});
  }

  /// Each rail as "REMOTE", with " from SOURCE" if that is fixed and " spare" if it takes no stripes.
  std::vector<std::string> to(std::initializer_list<const char*> addresses, const std::vector<os::Ip>& allowed = {}) {
    std::vector<os::SocketAddress> remotes;
    for (const char* address : addresses) {
      remotes.push_back({ip(address), 1});
    }
    const auto first_on_subnet = [&](const os::SocketAddress& remote) -> std::optional<os::Ip> {
      const auto found = std::find_if(interfaces.begin(), interfaces.end(),
                                      [&](const auto& one) { return remote.ip.is_within(one.ip, one.prefix_bits); });
      return found != interfaces.end() ? std::optional(found->ip) : std::nullopt;
    };
    std::vector<std::string> texts;
    for (const auto& [route, takes_stripes] : find_rails(remotes, interfaces, allowed, first_on_subnet)) {
      const os::Text source = route.device != 0 ? os::Text(" from ", route.source.text()) : os::Text();
      texts.emplace_back(os::Text(route.remote.ip.text(), source, takes_stripes ? "" : " spare").view());
    }
    return texts;
  }

  std::vector<os::Interface> interfaces;
};

using Texts = std::vector<std::string>;

TEST_F(Rails, AManagementNetworkATunnelAndAContainerBridgeAreOnlySpares) {
  add("docker0", "172.17.0.1", 100'000);
  add("tun0", "10.8.0.1", 100'000).is_tunnel = true;
  add("eno1", "10.0.0.1", 1000);
  add("eth1", "10.1.0.1", 10'000);
  add("eth2", "10.2.0.1", 25'000);
  EXPECT_EQ(to({"172.17.0.2", "10.8.0.2", "10.0.0.2", "10.1.0.2", "10.2.0.2", "10.3.0.2"}),
            (Texts{"10.2.0.2", "10.1.0.2", "10.0.0.2 spare", "172.17.0.2 spare", "10.8.0.2 spare"}));
}

TEST_F(Rails, TwoCardsOfOneSubnetArePairedInOrder) {
  add("eth1", "10.1.0.11", 10'000);
  add("eth2", "10.1.0.21", 10'000);
  EXPECT_EQ(to({"10.1.0.12", "10.1.0.22"}),
            (Texts{"10.1.0.12 from 10.1.0.11", "10.1.0.22 from 10.1.0.21", "10.1.0.12 from 10.1.0.21 spare",
                   "10.1.0.22 from 10.1.0.11 spare"}));
}

TEST_F(Rails, ASecondAddressOnOneCardIsNoSecondLink) {
  add("eth1", "10.1.0.1", 10'000);
  add("eth1", "fd00::1", 10'000).index = 1;
  EXPECT_EQ(to({"10.1.0.2", "fd00::2"}), (Texts{"10.1.0.2", "fd00::2 spare"}));
}

TEST_F(Rails, AnInterfaceThatIsNotAllowedIsNoSpareEither) {
  add("eth1", "10.1.0.1", 25'000);
  add("eth2", "10.2.0.1", 1000);
  EXPECT_EQ(to({"10.1.0.2", "10.2.0.2"}, {ip("10.2.0.1")}), Texts{"10.2.0.2"});
}

}  // namespace
}  // namespace weft::link::kernel
