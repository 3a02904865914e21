// The FI_WEFT_ settings, and the report of traffic.
#include <netinet/in.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

struct Values {
  const char* name;
  std::vector<const char*> good;
  std::vector<const char*> bad;
};

std::vector<Values> settings() {
  const std::vector yes_or_no{"1", "0", "yes", "Yes", "NO", "true", "False", "on", "off", " yes "};
  const std::vector seconds{"30", "0.5", "250ms", "2s", " 10 "};
  return {
      {"FI_WEFT_REPORT", yes_or_no, {"maybe", "yess"}},
      {"FI_WEFT_EXPLAIN", yes_or_no, {"maybe"}},
      {"FI_WEFT_SHM", yes_or_no, {"maybe"}},
      {"FI_WEFT_CROSS_MEMORY", yes_or_no, {"maybe"}},
      {"FI_WEFT_WARN", yes_or_no, {"maybe"}},
      {"FI_WEFT_NULL_CONTEXT", yes_or_no, {"maybe"}},
      {"FI_WEFT_DEAD_PEER_ERRORS", yes_or_no, {"maybe"}},
      {"FI_WEFT_MPICH_WORKAROUND", yes_or_no, {"maybe"}},
      {"FI_WEFT_TIMEOUT", {"kernel", " Kernel\r"}, {"kernels"}},
      {"FI_WEFT_TIMEOUT", seconds, {"-1", "soon", "10 parsecs", "nan", "1e400"}},
      {"FI_WEFT_LINGER", seconds, {"-1", "inf"}},
      {"FI_WEFT_UNEXPECTED_BUDGET",
       {"1048576", "64K", "64k", "64KiB", "64 MB", "1G", "64M "},
       {"-1", "lots", "64Q", "M", "99999999999999999999", "99999999999G"}},
      {"FI_WEFT_IFACE", {"lo", "LO", " lo ,lo", "127.0.0.0/8"}, {"wlan99", "127.0.0.0/33", "203.0.113.0/24"}},
      {"FI_WEFT_PORT_RANGE", {"27000-27100", "27000 - 27100", "27000"}, {"27100-27000", "1-70000", "27000-", "high"}},
      {"FI_WEFT_STREAMS", {"1", "64", " 8\r"}, {"0", "65", "-1", "1.5", "many"}},
      {"FI_WEFT_KEY", {"a phrase; with $(anything)"}, {" "}},
      {"FI_WEFT_KEY_FILE", {"/etc/passwd", " /etc/passwd\r"}, {"/no/such/file", "/etc", "/dev/zero", "/dev/null"}},
      {"FI_WEFT_ENCRYPT", yes_or_no, {"maybe"}},
  };
}

TEST(Settings, AreAllListedWithHelp) {
  fi_param* parameters = nullptr;
  int count = 0;
  WEFT_CHECK(fi_getparams(&parameters, &count));
  std::set<std::string> listed;
  for (const fi_param& parameter : std::span(parameters, static_cast<size_t>(count))) {
    if (std::strlen(parameter.help_string) > 10) {
      listed.insert(parameter.name);
    }
  }
  fi_freeparams(parameters);
  for (const Values& setting : settings()) {
    EXPECT_TRUE(listed.contains(setting.name)) << setting.name;
  }
}

TEST(Settings, TakeValuesAsPeopleTypeThem) {
  for (const Values& setting : settings()) {
    for (const char* value : setting.good) {
      const Setting scope(setting.name, value);
      EXPECT_NO_THROW(Domain()) << setting.name << "=" << value;
    }
  }
}

TEST(Settings, ABadValueFailsGetinfoAndFabricAndIsQuotedInTheLog) {
  const Info good = get_info();
  for (const Values& setting : settings()) {
    for (const char* value : setting.bad) {
      const std::string quoted = std::string(setting.name) + "=\"" + value + '"';
      SCOPED_TRACE(quoted);
      const Setting scope(setting.name, value);
      const LogCapture log;
      const StderrCapture quiet;
      Info info;
      EXPECT_EQ(try_get_info({}, info), -FI_ENODATA);
      EXPECT_TRUE(mentions(log.text(), quoted));
      Owned<fid_fabric> fabric;
      EXPECT_LT(fi_fabric(good->fabric_attr, Out(fabric), nullptr), 0);
    }
  }
}

TEST(Settings, AnExplanationListsTheChoicesAndPassesNoTerminalEscape) {
  const Setting explain("FI_WEFT_EXPLAIN", "1");
  const Setting interface("FI_WEFT_IFACE", "\033[2J%s%n");
  const StderrCapture printed;
  Info info;
  EXPECT_EQ(try_get_info({}, info), -FI_ENODATA);
  EXPECT_TRUE(mentions(printed.text(), "weft: FI_WEFT_IFACE=\""));
  EXPECT_TRUE(mentions(printed.text(), "%s%n"));
  EXPECT_TRUE(mentions(printed.text(), " lo"));
  EXPECT_FALSE(mentions(printed.text(), "\033"));
}

TEST(Settings, ThePortRangeIsKeptAndItsEndIsExplained) {
  const Setting range("FI_WEFT_PORT_RANGE", "27200-27201");
  const auto domain =
      std::make_shared<Domain>(Options{.adjust = [](fi_info& hints) { hints.addr_format = FI_SOCKADDR_IN; }});
  const std::array endpoints{Endpoint(domain), Endpoint(domain)};
  std::set<uint16_t> ports;
  for (const Endpoint& endpoint : endpoints) {
    sockaddr_in address{};
    endpoint.name().copy(reinterpret_cast<char*>(&address), sizeof address);
    ports.insert(ntohs(address.sin_port));
  }
  EXPECT_EQ(ports, (std::set<uint16_t>{27200, 27201}));
  const LogCapture log;
  EXPECT_THROW(Endpoint{domain}, std::runtime_error);
  EXPECT_TRUE(mentions(log.text(), "FI_WEFT_PORT_RANGE"));
}

TEST(Settings, TheKeyClosesAnOpenEndpoint) {
  const auto open = [](const char* key, const Options& options) {
    const Setting scope("FI_WEFT_KEY", key);
    return Endpoint(options);
  };
  const Endpoint server = open("sesame", {.service = "27210", .getinfo_flags = FI_SOURCE});
  post_receive(server, {});
  for (const char* key : {static_cast<const char*>(nullptr), "barley", "sesame"}) {
    const Endpoint client = open(key, {});
    fi_addr_t peer = 0;
    ASSERT_EQ(fi_av_insertsvc(client.av.get(), "127.0.0.1", "27210", &peer, 0, nullptr), 1);
    post_send(client, {.peer = peer, .flags = FI_DELIVERY_COMPLETE});
    const bool right = key != nullptr && key == std::string("sesame");
    EXPECT_EQ(client.tx.any().error, right ? 0 : FI_EACCES);
    EXPECT_EQ(server.rx.stays_empty(), !right);
  }
}

std::string process_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return std::string(host.data()) + "[" + std::to_string(getpid()) + "]";
}

void send_hundred(const Endpoint& from, fi_addr_t peer) {
  for (size_t i = 0; i < 100; ++i) {
    WEFT_POST(fi_inject(from, "sixteen bytes...", 16, peer));
  }
}

void receive_hundred(const Endpoint& endpoint) {
  Bytes buffer(16);
  for (size_t i = 0; i < 100; ++i) {
    post_receive(endpoint, {.buffer = buffer});
    endpoint.rx.next();
  }
}

class Report : public BetweenProcesses {
 protected:
  Setting report{"FI_WEFT_REPORT", "1"};
  StderrCapture printed;
};
WEFT_ON_PATHS(Report, shm_and_tcp);

TEST_P(Report, GivesThePathTheCountsAndThePeerAtCloseOrExit) {
  Child child(node(), [](Channel& parent) {
    const Endpoint endpoint;
    Bytes memory(MiB);
    const auto region = endpoint.domain->expose(memory, 1);
    send_hundred(endpoint, parent.introduce(endpoint));
    parent.send(process_name());
    parent.wait();
    std::exit(0);
  });
  std::string peer_name;
  {
    const Endpoint endpoint;
    const fi_addr_t peer = child.introduce(endpoint);
    receive_hundred(endpoint);
    Bytes buffer(MiB);
    post_write(endpoint, {.buffer = buffer, .peer = peer, .key = 1});
    endpoint.tx.next();
    peer_name = child.receive();
    child.signal();
    child.join();
  }
  const std::string path = GetParam() == Path::tcp ? " tcp: " : " shm: ";
  EXPECT_TRUE(mentions(printed.text(), "weft: " + process_name() + path +
                                           "sent 0 messages, 0 bytes; received 100 messages, 1600 bytes; "
                                           "one-sided 1 operations, 1048576 bytes; peers " +
                                           peer_name + "\n"));
  EXPECT_TRUE(mentions(printed.text(), "weft: " + peer_name + path + "sent 100 messages, 1600 bytes; received 0 "));
}

TEST_P(Report, KeepsTheTrafficOfPeersThatHaveClosed) {
  const PathSettings settings(GetParam());
  Endpoint sender;
  const auto domain = std::make_shared<Domain>();
  for (size_t i = 0; i < 20; ++i) {
    const Endpoint peer(domain);
    deliver(sender, sender.insert(peer.name()), peer);
  }
  const size_t before = printed.text().size();
  sender.endpoint.reset();
  const std::string line = printed.text().substr(before);
  EXPECT_TRUE(mentions(line, "sent 20 messages, 160 bytes"));
  EXPECT_TRUE(mentions(line, GetParam() == Path::tcp ? " tcp: " : " shm: "));
}

TEST(ReportAlone, SaysWhenThereWasNoTrafficOrOnlyToSelf) {
  const Setting report("FI_WEFT_REPORT", "Yes");
  const StderrCapture printed;
  Endpoint().endpoint.reset();
  EXPECT_EQ(printed.text(), "weft: " + process_name() + " no traffic\n");
  {
    const Pair pair(Path::self);
    send_hundred(pair.a, pair.to_b);
    receive_hundred(pair.b);
  }
  EXPECT_TRUE(mentions(printed.text(), " self: sent 100 messages, 1600 bytes; received 100 messages, 1600 bytes;"));
}

TEST(ReportAlone, IsNotPrintedUnasked) {
  const StderrCapture printed;
  for (const Path path : all_paths) {
    const Pair pair(path);
    deliver(pair.a, pair.to_b, pair.b);
  }
  EXPECT_EQ(printed.text(), "");
}

}  // namespace
}  // namespace weft::test
