#include "link/address.hpp"

#include <gtest/gtest.h>

#include "link/kernel/binding.hpp"
#include "os/error.hpp"

namespace weft::link {
namespace {

os::Ip ip(const char* text) { return os::Ip::parse(text).value(); }

template <typename Call>
std::string refusal_of(Call call) {
  try {
    call();
  } catch (const os::Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Address, KeepsTheCandidatesThatFitAndSurvivesAsText) {
  Address address{.kind = Address::Kind::closed, .port = 7, .secret = {1, 2, 3}};
  for (const char* text : {"fd00::1", "10.0.0.1", "fd00::2", "fd00::3", "10.0.0.2", "10.0.0.3"}) {
    address.add_candidate(ip(text));
  }
  EXPECT_EQ(address.candidates(), (std::vector{ip("fd00::1"), ip("10.0.0.1"), ip("fd00::2"), ip("10.0.0.2")}));
  EXPECT_EQ(Address::from(bytes_of(address)), address);
  EXPECT_EQ(Address::from_uri(address.uri().view()), address);
  EXPECT_EQ(address.text().view().find("010203"), std::string::npos);
  EXPECT_EQ(Address::naming(address.identity()).identity(), address.identity());
}

TEST(Address, ReadsSocketStrings) {
  EXPECT_EQ(Address::from_uri("fi_sockaddr_in://10.0.0.1:80"), Address::open_at({ip("10.0.0.1"), 80}));
  EXPECT_EQ(Address::from_uri("fi_sockaddr_in6://[fd00::1]:80/path"), Address::open_at({ip("fd00::1"), 80}));
}

TEST(Address, SaysWhyBytesAreNone) {
  const auto refusal = [](const Address& address) { return refusal_of([&] { Address::from(bytes_of(address)); }); };
  EXPECT_EQ(refusal({}), "these bytes are not a weft address");
  EXPECT_EQ(refusal({.kind = Address::Kind::open, .candidate_count = 3, .v6_bits = 7}), refusal({}));
  EXPECT_NE(refusal({.version = 200, .kind = Address::Kind::open}).find("wire version 200"), std::string::npos);
}

class ChooseAddresses : public testing::Test {
 protected:
  static os::Interface up(const char* name, const char* address, uint32_t speed) {
    return {.name = name, .ip = ip(address), .megabits_per_second = speed, .running = true};
  }

  std::vector<os::Interface> interfaces{up("lo", "127.0.0.1", 0), up("docker0", "172.17.0.1", 10'000),
                                        up("eth0", "10.0.0.1", 1000), up("eth1", "10.1.0.1", 10'000)};
};

TEST_F(ChooseAddresses, PutsTheFastestRealLinkFirstInWhateverOrderTheyAreListed) {
  for (size_t turn = 0; turn < interfaces.size(); ++turn) {
    std::rotate(interfaces.begin(), interfaces.begin() + 1, interfaces.end());
    EXPECT_EQ(kernel::choose_addresses(interfaces, {}),
              (std::vector{ip("10.1.0.1"), ip("10.0.0.1"), ip("172.17.0.1")}));
  }
}

TEST_F(ChooseAddresses, FallsBackOnLoopback) {
  EXPECT_EQ(kernel::choose_addresses({interfaces[0]}, {}), std::vector{os::Ip::loopback()});
  EXPECT_EQ(kernel::choose_addresses({}, {}), std::vector{os::Ip::loopback()});
}

TEST_F(ChooseAddresses, FollowsNamesAndSubnetsOrListsTheChoices) {
  EXPECT_EQ(kernel::choose_addresses(interfaces, {"ETH0", "10.1.0.0/16"}),
            (std::vector{ip("10.0.0.1"), ip("10.1.0.1")}));
  for (const char* wrong : {"eth2", "10.2.0.0/16", "10.0.0.0/33", "10.0.0.0/"}) {
    EXPECT_NE(refusal_of([&] { kernel::choose_addresses(interfaces, {wrong}); }).find("eth0 (10.0.0.1)"),
              std::string::npos);
  }
}

TEST_F(ChooseAddresses, LeavesOutWhatACaretRulesOut) {
  const std::vector real{ip("10.1.0.1"), ip("10.0.0.1")};
  EXPECT_EQ(kernel::choose_addresses(interfaces, {"^docker0"}), real);
  EXPECT_EQ(kernel::choose_addresses(interfaces, {"^Docker", "absent7"}), real);
  EXPECT_EQ(kernel::choose_addresses(interfaces, {"^docker0", "^10.1.0.0/16"}), std::vector{ip("10.0.0.1")});
  EXPECT_EQ(refusal_of([&] {
              kernel::choose_addresses(interfaces, {"^eth", "docker", "lo"});
            }),
            "rules out every interface that is up");
}

TEST_F(ChooseAddresses, KeepsTheDefaultRouteAndOneOfEachKindWhenNotAllFit) {
  for (int index = 0; index < 7; ++index) {
    const std::string number = std::to_string(index);
    interfaces.push_back(up(("ib" + number).c_str(), ("10.9.0." + number).c_str(), 100'000));
  }
  interfaces[2].is_way_out = true;
  Address address;
  kernel::fit_candidates(address, kernel::choose_addresses(interfaces, {}), interfaces, sizeof address);
  EXPECT_EQ(address.candidates(), (std::vector{ip("10.9.0.0"), ip("10.9.0.1"), ip("10.9.0.2"), ip("10.1.0.1"),
                                               ip("10.0.0.1"), ip("172.17.0.1")}));
  EXPECT_EQ(address.left_out_count, 4);
}

}  // namespace
}  // namespace weft::link
