// Peers, played by hand, that have some of what a handshake asks for.
#include <gtest/gtest.h>

#include "link/tcp/record_stream.hpp"
#include "sim/process.hpp"

namespace weft::link {
namespace {

class Impostor : public testing::Test {
 protected:
  void run(Duration length) {
    for (const Time end = world.now + length; world.now < end; world.now += 1ms) {
      world.carry();
      victim->serve();
      victim->worker().progress();
    }
  }
  void send() {
    ASSERT_EQ(victim->context().transmit({.kind = core::Request::Kind::message,
                                          .flags = FI_DELIVERY_COMPLETE,
                                          .completion = {.context = this, .entry = true}}),
              0);
  }
  /// Dials the victim, which is open, and expects to be accepted.
  void dial(Handshake& handshake, Purpose purpose) {
    world.carry();
    handshake.prepare({.to = victim->identity(), .purpose = purpose, .session = {1}}, std::nullopt);
    handshake.await_challenge();
    run(10ms);
    ASSERT_EQ(handshake.await_challenge(), 0);
    ASSERT_EQ(handshake.state({}), 0);
    run(10ms);
    ASSERT_EQ(handshake.await_statement(), 0);
    ASSERT_EQ(handshake.statement().status, Status::accepted);
  }

  sim::World world{1};
  sim::Host host{world, 1};
  std::optional<sim::Process> victim;
  Credentials own = Credentials::draw(Address::open_at({host.ip(0), 2}), {}, "impostor");
};

TEST_F(Impostor, WithoutTheKeyCannotHaveASendGoElsewhere) {
  victim.emplace(host, 1, Address::Kind::open, core::Config{.auth = digest_of_keys({}, "key")});
  victim->addresses().insert(own.address);
  const auto listener = host.listen(2);
  send();
  run(10ms);
  Handshake handshake(listener->accept(), own);
  ASSERT_EQ(handshake.await_hello(), 0);
  own.identity = handshake.hello().from;
  ASSERT_EQ(handshake.challenge(Status::accepted), 0);
  run(10ms);
  EXPECT_EQ(handshake.await_statement(), EACCES);
  EXPECT_FALSE(victim->next_completion());
  EXPECT_NE(victim->context().sessions().resolve(own.address.identity()), victim->identity());
}

TEST_F(Impostor, ThatResumesAnotherPeersSessionReadsNothing) {
  victim.emplace(host, 1, Address::Kind::open, core::Config{});
  Handshake first(host.connect({{host.ip(0), 1}}, {}), own);
  dial(first, Purpose::session);
  RecordWorkspace workspace({});
  for (const auto& [session_key, error] : {std::pair(Secret{}, EBADMSG), std::pair(first.lane_key(), 0)}) {
    Handshake resume(host.connect({{host.ip(0), 1}}, {}), own);
    dial(resume, Purpose::resume);
    tcp::RecordStream stream(std::move(resume.stream()), resume.traffic_secrets(session_key).value(), workspace, {},
                             false);
    std::byte byte{};
    const iovec part{&byte, 1};
    EXPECT_EQ(stream.read({&part, 1}).error, error);
  }
}

}  // namespace
}  // namespace weft::link
