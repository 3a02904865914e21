#include <gtest/gtest.h>

#include "core/diagnostics/inspect.hpp"
#include "core/diagnostics/traffic_report.hpp"
#include "sim/process.hpp"

namespace weft::core {
namespace {

TEST(TrafficReportAlone, AddsUpEachPathAndNamesAPeerOnce) {
  TrafficReport report;
  EXPECT_EQ(report.lines(os::Text("me"), {}).at(0).view(), "weft: me no traffic");
  report.add(os::Text("far"), link::Path::tcp, {.sent_messages = 1, .sent_bytes = 10});
  report.add(os::Text("far"), link::Path::tcp,
             {.sent_messages = 2, .sent_bytes = 5, .one_sided = 1, .one_sided_bytes = 8});
  report.add(os::Text("silent"), link::Path::shm, {});
  const std::vector<os::Text> lines = report.lines(os::Text("me"), {});
  ASSERT_EQ(lines.size(), 1U);
  EXPECT_EQ(lines[0].view(),
            "weft: me tcp: sent 3 messages, 15 bytes; received 0 messages, 0 bytes; one-sided 1 operations, 8 bytes; "
            "peers far");
}

TEST(TrafficReportAlone, CountsThePeersThatItHasNoRoomToName) {
  TrafficReport report;
  for (int peer = 0; peer < 20; ++peer) {
    report.add(os::Text("peer", peer), link::Path::shm, {.received_messages = 1});
  }
  EXPECT_TRUE(report.lines(os::Text("me"), {}).at(0).view().ends_with("peer15 and 4 more"));
}

TEST(Inspect, CountsEverythingThatWaitsAndListsTheFirstFew) {
  sim::World world(1);
  sim::Host host(world, 1);
  sim::Process process(host, 1, link::Address::Kind::closed, {});
  process.addresses().insert(process.address());
  Context& context = process.context();
  ASSERT_EQ(context.transmit({.kind = Request::Kind::tagged, .flags = FI_MATCH_COMPLETE, .tag = 0xab}), 0);
  for (int i = 0; i < 20; ++i) {
    ASSERT_EQ(context.receive({.tagged = true, .tag = 0xcd}), 0);
  }
  process.worker().progress();

  std::string text;
  inspect(context, os::Text("endpoint"), text);
  EXPECT_TRUE(text.starts_with("endpoint operations=1 posted=20 unexpected=1 unexpected_bytes=0\npeer name=process1 "))
      << text;
  for (const char* part :
       {" path=self state=connected ", "\noperation peer=process1 kind=tagged state=awaiting-match tag=0xab bytes=0\n",
        "\nposted kind=tagged source=any tag=0xcd ", "\nunexpected kind=tagged source=process1 tag=0xab bytes=0\n"}) {
    EXPECT_NE(text.find(part), std::string::npos) << part << " is not in\n" << text;
  }
  EXPECT_EQ(std::count(text.begin(), text.end(), '\n'), 4 + 16);
}

}  // namespace
}  // namespace weft::core
