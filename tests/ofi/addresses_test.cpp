// fi_av(3), and the forms of an address.
#include <netinet/in.h>
#include <unistd.h>

#include "ofi/fixture.hpp"

namespace weft::test {
namespace {

Options in_format(uint32_t format) {
  return {.adjust = [format](fi_info& hints) { hints.addr_format = format; }};
}

std::string look_up(fid_av* av, fi_addr_t address) {
  std::string name(256, '\0');
  size_t size = name.size();
  WEFT_CHECK(fi_av_lookup(av, address, name.data(), &size));
  name.resize(size);
  return name;
}

std::string as_text(fid_av* av, const std::string& name) {
  std::array<char, 512> text{};
  size_t size = text.size();
  return fi_av_straddr(av, name.data(), text.data(), &size);
}

TEST(Names, FitMpisLimitAndReportTheirSize) {
  const Endpoint endpoint;
  size_t size = 0;
  EXPECT_EQ(fi_getname(endpoint.id(), nullptr, &size), -FI_ETOOSMALL);
  EXPECT_EQ(size, 64U);
  EXPECT_EQ(endpoint.name(), endpoint.name());
  EXPECT_NE(endpoint.name(), Endpoint().name());
}

TEST(AddressVector, ATableGivesDenseIndicesFromUnalignedArrays) {
  const Endpoint endpoint({.adjust = [](fi_info& hints) { hints.domain_attr->av_type = FI_AV_TABLE; }});
  const std::array peers{Endpoint(), Endpoint(), Endpoint()};
  const std::string names = "_" + peers[0].name() + peers[1].name();
  ASSERT_EQ(fi_av_insert(endpoint.av.get(), &names[1], 2, nullptr, FI_MORE, nullptr), 2);
  EXPECT_EQ(endpoint.insert(peers[2].name()), 2U);
  for (size_t i = 0; i < peers.size(); ++i) {
    EXPECT_EQ(look_up(endpoint.av.get(), i), peers.at(i).name());
    deliver(endpoint, i, peers.at(i));
  }
}

TEST(AddressVector, LookupAndStraddrTruncateAndGiveTheFullSize) {
  const Pair pair(Path::self);
  std::string buffer(16, '#');
  size_t size = 8;
  fi_av_lookup(pair.a.av.get(), pair.to_b, buffer.data(), &size);
  EXPECT_EQ(size, 64U);
  EXPECT_EQ(buffer, pair.b.name().substr(0, 8) + "########");
  size = 8;
  EXPECT_EQ(fi_av_straddr(pair.a.av.get(), pair.b.name().data(), buffer.data(), &size), buffer.data());
  const std::string text = as_text(pair.a.av.get(), pair.b.name());
  EXPECT_EQ(size, text.size() + 1);
  EXPECT_EQ(buffer, text.substr(0, 7) + '\0' + "########");
  EXPECT_LT(fi_av_lookup(pair.a.av.get(), pair.to_b + 1, buffer.data(), &size), 0);
}

TEST(AddressVector, ABadAddressFailsAloneAndSaysWhich) {
  const Endpoint endpoint;
  const std::string names = std::string(64, '\xff') + endpoint.name() + std::string(64, '\0');
  std::array<fi_addr_t, 3> inserted{};
  std::array<int, 3> errors{};
  EXPECT_EQ(fi_av_insert(endpoint.av.get(), names.data(), 3, inserted.data(), FI_SYNC_ERR, errors.data()), 1);
  EXPECT_EQ(inserted[0], FI_ADDR_NOTAVAIL);
  EXPECT_EQ(inserted[2], FI_ADDR_NOTAVAIL);
  EXPECT_TRUE(errors[0] != 0 && errors[1] == 0 && errors[2] != 0);
  deliver(endpoint, inserted[1], endpoint);
}

TEST(AddressVector, ReportsInsertionsAsEventsOnRequest) {
  const Endpoint endpoint;
  fi_eq_attr attr{};
  Owned<fid_eq> events;
  WEFT_CHECK(fi_eq_open(endpoint.domain->fabric.get(), &attr, Out(events), nullptr));
  const auto av = endpoint.domain->open_av({.flags = FI_EVENT});
  const std::string names = endpoint.name() + std::string(64, '\xff');
  std::array<fi_addr_t, 2> inserted{};
  EXPECT_EQ(fi_av_insert(av.get(), names.data(), 2, inserted.data(), 0, context(1)), -FI_ENOEQ);
  WEFT_CHECK(fi_av_bind(av.get(), &events->fid, 0));
  EXPECT_EQ(fi_av_insert(av.get(), names.data(), 2, inserted.data(), 0, context(1)), 0);
  uint32_t kind = 0;
  fi_eq_entry entry{};
  EXPECT_EQ(fi_eq_read(events.get(), &kind, &entry, sizeof entry, 0), -FI_EAVAIL);
  fi_eq_err_entry error{};
  WEFT_CHECK(fi_eq_readerr(events.get(), &error, 0));
  EXPECT_TRUE(error.fid == &av->fid && error.context == context(1) && error.data == 1 && error.err != 0);
  WEFT_CHECK(fi_eq_read(events.get(), &kind, &entry, sizeof entry, 0));
  EXPECT_EQ(kind, FI_AV_COMPLETE);
  EXPECT_TRUE(entry.fid == &av->fid && entry.context == context(1) && entry.data == 1);
  EXPECT_EQ(inserted, (std::array<fi_addr_t, 2>{0, FI_ADDR_NOTAVAIL}));
}

TEST(AddressVector, SymmetricInsertionCountsServicesThenNodes) {
  const Domain domain(in_format(FI_SOCKADDR_IN));
  const auto av = domain.open_av({.type = FI_AV_TABLE});
  ASSERT_EQ(fi_av_insertsym(av.get(), "127.0.0.255", 2, "5000", 2, nullptr, 0, nullptr), 4);
  for (fi_addr_t i = 0;
       const char* text : {"127.0.0.255:5000", "127.0.0.255:5001", "127.0.1.0:5000", "127.0.1.0:5001"}) {
    EXPECT_TRUE(mentions(as_text(av.get(), look_up(av.get(), i++)), text));
  }
  EXPECT_LT(fi_av_insertsym(av.get(), "localhost", 2, "5000", 1, nullptr, 0, nullptr), 2);
  EXPECT_LE(fi_av_insertsvc(av.get(), "127.0.0.1", "70000", nullptr, 0, nullptr), 0);
}

TEST(AddressVector, SymmetricInsertionCountsHostNames) {
  WEFT_REQUIRE_NODES(2);
  const Domain domain(in_format(FI_SOCKADDR_IN));
  const auto av = domain.open_av({.type = FI_AV_TABLE});
  ASSERT_EQ(fi_av_insertsym(av.get(), "n1", 2, "5000", 1, nullptr, 0, nullptr), 2);
  EXPECT_TRUE(mentions(as_text(av.get(), look_up(av.get(), 1)), "10.77.0.2:5000"));
}

TEST(AddressVector, ANamedOneIsSharedBetweenProcesses) {
  const std::string name = "weft test " + std::to_string(getpid());
  const Options options{.caps = usual_caps | FI_SHARED_AV};
  Child reader([&](Channel& parent) {
    const Domain domain(options);
    parent.wait();
    const auto av = domain.open_av({.type = FI_AV_TABLE, .count = 4, .name = name.c_str(), .flags = FI_READ});
    const Queue queue(domain);
    Owned<fid_ep> endpoint;
    WEFT_CHECK(fi_endpoint(domain, domain.info.get(), Out(endpoint), nullptr));
    WEFT_CHECK(fi_ep_bind(endpoint.get(), &av->fid, 0));
    WEFT_CHECK(fi_ep_bind(endpoint.get(), queue.id(), FI_TRANSMIT | FI_RECV));
    WEFT_CHECK(fi_enable(endpoint.get()));
    EXPECT_LE(fi_av_insert(av.get(), name_of(&endpoint->fid).data(), 1, nullptr, 0, nullptr), 0);
    parent.barrier();
    parent.wait();
    post_send(endpoint.get(), {.peer = 0, .tag = 1, .flags = FI_DELIVERY_COMPLETE});
    queue.next();
  });
  const Endpoint endpoint(options);
  const auto open_to_read = [&] { endpoint.domain->open_av({.name = name.c_str(), .flags = FI_READ}); };
  EXPECT_THROW(open_to_read(), std::runtime_error);
  auto av = endpoint.domain->open_av({.type = FI_AV_TABLE, .count = 4, .name = name.c_str()});
  reader.signal();
  reader.barrier();
  EXPECT_EQ(insert(av.get(), endpoint.name()), 0U);
  reader.signal();
  await_arrival(endpoint, 1);
  reader.join();
  av.reset();
  EXPECT_THROW(open_to_read(), std::runtime_error) << "the name goes with its last user";
}

class NamedAddressVector : public ::testing::Test {
 protected:
  Owned<fid_av> open(const Domain& domain) const { return domain.open_av({.type = FI_AV_TABLE, .name = name.c_str()}); }

  const std::string name = "weft test " + std::to_string(getpid());
  const Options options{.caps = usual_caps | FI_SHARED_AV};
};

TEST_F(NamedAddressVector, OutlivesItsCreatorButNotItsLastUserEvenIfThatIsKilled) {
  Child victim([&](Channel& parent) {
    const Endpoint endpoint(options);
    const auto av = open(*endpoint.domain);
    insert(av.get(), endpoint.name());
    parent.signal();
    parent.wait_idle();
  });
  victim.wait();
  victim.kill();
  const Endpoint first(options);
  const Endpoint second(options);
  auto creator = open(*first.domain);
  EXPECT_EQ(insert(creator.get(), first.name()), 0U);
  const auto user = open(*first.domain);
  creator.reset();
  EXPECT_EQ(insert(open(*first.domain).get(), second.name()), 1U);
}

TEST_F(NamedAddressVector, GivesWritersOfOneListTheSamePlacesAndUsesFreedOnesAgain) {
  const Endpoint endpoint(options);
  const auto av = open(*endpoint.domain);
  run_threads(4, [&](size_t /*index*/) {
    const Domain domain(options);
    const auto own = open(domain);
    for (fi_addr_t expected = 0; expected < 1000; ++expected) {
      fi_addr_t place = FI_ADDR_NOTAVAIL;
      fi_av_insertsvc(own.get(), "10.1.1.1", std::to_string(2000 + expected).c_str(), &place, 0, nullptr);
      ASSERT_EQ(place, expected);
    }
  });
  fi_addr_t removed = 7;
  WEFT_CHECK(fi_av_remove(av.get(), &removed, 1, 0));
  EXPECT_EQ(insert(av.get(), endpoint.name()), removed);
  EXPECT_EQ(insert(av.get(), endpoint.name()), removed);
}

using Addresses = OnPath;
WEFT_ON_PATHS(Addresses, shm_and_tcp);

TEST_P(Addresses, ARemovedEntryIsRefusedAndItsPlaceGoesToTheNextPeer) {
  for (const auto type : {FI_AV_TABLE, FI_AV_MAP}) {
    const Pair pair(GetParam(), {.adjust = [type](fi_info& hints) { hints.domain_attr->av_type = type; }});
    const Endpoint other;
    deliver(pair.a, pair.to_b, pair.b);
    fi_addr_t removed = pair.to_b;
    WEFT_CHECK(fi_av_remove(pair.a.av.get(), &removed, 1, 0));
    EXPECT_EQ(try_send(pair.a, {.peer = removed}), -FI_EINVAL);
    EXPECT_LT(fi_av_remove(pair.a.av.get(), &removed, 1, 0), 0);
    const fi_addr_t to_other = pair.a.insert(other.name());
    EXPECT_TRUE(type != FI_AV_TABLE || to_other == removed);
    deliver(pair.a, to_other, other);
    post_send(pair.b, {.peer = pair.to_a, .tag = 1});
    EXPECT_EQ(await_arrival(pair.a, 1).source, FI_ADDR_NOTAVAIL);
    const fi_addr_t again = pair.a.insert(pair.b.name());
    EXPECT_EQ(await_arrival(pair.a, 1).source, again);
    deliver(pair.a, again, pair.b);
  }
}

TEST_P(Addresses, AnUnknownSourceIsAnErrorThatCarriesAnAddressToAnswer) {
  const PathSettings settings(GetParam());
  const Endpoint server({.caps = usual_caps | FI_SOURCE_ERR});
  const Endpoint client;
  const fi_addr_t to_server = client.insert(server.name());
  Bytes sent = pattern(100);
  Bytes received(100);
  post_receive(server, {.buffer = received, .context = context(1)});
  post_send(client, {.buffer = sent, .peer = to_server});
  const Completion arrival = server.rx.next_error();
  client.tx.next();
  EXPECT_EQ(arrival.error, FI_EADDRNOTAVAIL);
  EXPECT_EQ(arrival.op_context, context(1));
  EXPECT_EQ(arrival.len, sent.size());
  EXPECT_TRUE(same_bytes(received, sent));
  ASSERT_EQ(arrival.error_data.size(), client.name().size());
  const fi_addr_t to_client = server.insert(arrival.error_data);
  deliver(server, to_client, client);
  post_send(client, {.peer = to_server, .tag = 1});
  EXPECT_EQ(await_arrival(server, 1).source, to_client);
}

TEST_P(Addresses, SocketAddressesOfBothFamiliesReachTheirEndpoints) {
  const std::array<std::tuple<uint32_t, const char*, size_t>, 3> forms{
      {{FI_SOCKADDR_IN, nullptr, sizeof(sockaddr_in)},
       {FI_SOCKADDR, "127.0.0.1", sizeof(sockaddr_in)},
       {FI_SOCKADDR_IN6, "::1", sizeof(sockaddr_in6)}}};
  for (const auto& [format, node, size] : forms) {
    SCOPED_TRACE(format);
    Options options = in_format(format);
    options.node = node;
    options.getinfo_flags = node != nullptr ? FI_SOURCE : 0;
    const Pair pair(GetParam(), options);
    EXPECT_EQ(pair.a.name().size(), size);
    EXPECT_EQ(look_up(pair.a.av.get(), pair.to_b), pair.b.name());
    deliver(pair.a, pair.to_b, pair.b);
    post_send(pair.b, {.peer = pair.to_a, .tag = 1});
    EXPECT_EQ(await_arrival(pair.a, 1).source, pair.to_b);
    pair.b.tx.next();
    post_receive(pair.b, {.peer = pair.to_a, .tag = 2});
    post_send(pair.a, {.peer = pair.to_b, .tag = 2});
    EXPECT_EQ(pair.b.rx.next().source, pair.to_a);
  }
}

TEST_P(Addresses, StringsAreInsertedAsAnArrayAsANodeOrThroughGetinfo) {
  const PathSettings settings(GetParam());
  const Options options = in_format(FI_ADDR_STR);
  const Endpoint target(options);
  const std::string name = target.name();
  ASSERT_EQ(name.find('\0'), name.size() - 1);
  EXPECT_TRUE(mentions(name, "://"));
  const char* text = name.c_str();
  fi_addr_t peer = 0;

  const Endpoint by_array(options);
  ASSERT_EQ(fi_av_insert(by_array.av.get(), &text, 1, &peer, 0, nullptr), 1);
  EXPECT_EQ(look_up(by_array.av.get(), peer), name);
  deliver(by_array, peer, target);

  const Endpoint by_node(options);
  ASSERT_EQ(fi_av_insertsvc(by_node.av.get(), text, nullptr, &peer, 0, nullptr), 1);
  deliver(by_node, peer, target);
  EXPECT_LE(fi_av_insertsvc(by_node.av.get(), name.substr(0, name.find("://") + 6).c_str(), nullptr, &peer, 0, nullptr),
            0);

  const Info info = get_info({.node = text, .adjust = options.adjust});
  ASSERT_NE(info->dest_addr, nullptr);
  EXPECT_STREQ(static_cast<const char*>(info->dest_addr), text);
}

using Services = BetweenProcesses;
WEFT_ON_PATHS(Services, shm_and_tcp);

TEST_P(Services, AreReachedByHostAndPortOnTheBestPathAndCanAnswer) {
  const Setting report("FI_WEFT_REPORT", "1");
  const StderrCapture printed;
  Child child(node(), [](Channel& parent) {
    const Endpoint client({.node = GetParam() == Path::tcp ? "n1" : "localhost", .service = "27400"});
    const fi_info& info = *client.domain->info;
    const fi_addr_t server = client.insert({static_cast<const char*>(info.dest_addr), info.dest_addrlen});
    parent.wait();
    WEFT_POST(fi_inject(client, client.name().data(), client.name().size(), server));
    post_receive(client, {.peer = server});
    EXPECT_EQ(client.rx.next().source, server);
  });
  const Endpoint server({.service = "27400", .getinfo_flags = FI_SOURCE});
  child.signal();
  std::array<uint8_t, 64> name{};
  post_receive(server, {.buffer = name});
  server.rx.next();
  WEFT_POST(fi_inject(server, nullptr, 0, server.insert({name.begin(), name.end()})));
  child.join();
  EXPECT_TRUE(mentions(printed.text(), GetParam() == Path::tcp ? " tcp: sent 1 " : " shm: sent 1 "));
}

}  // namespace
}  // namespace weft::test
