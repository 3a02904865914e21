// Peers, played by hand, that have some of what a handshake asks for.
#include <gtest/gtest.h>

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
  /// Dials the victim, which is open, and returns its verdict in the handshake.
  void dial(Handshake& handshake, Purpose purpose, const Secret& session_key = {}) {
    world.carry();
    handshake.prepare({.to = victim->identity(), .purpose = purpose, .session = {1}}, std::nullopt);
    handshake.await_challenge();
    run(10ms);
    ASSERT_EQ(handshake.await_challenge(), 0);
    ASSERT_EQ(handshake.state({.session_proof = handshake.session_proof(session_key)}), 0);
    run(10ms);
    ASSERT_EQ(handshake.await_statement(), 0);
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

TEST_F(Impostor, CannotResumeAnotherPeersSession) {
  victim.emplace(host, 1, Address::Kind::open, core::Config{});
  Handshake first(host.connect({{host.ip(0), 1}}, {}), own);
  dial(first, Purpose::session);
  ASSERT_EQ(first.statement().status, Status::accepted);
  for (const auto& [session_key, status] :
       {std::pair(Secret{}, Status::no_session), std::pair(first.lane_key(), Status::accepted)}) {
    Handshake resume(host.connect({{host.ip(0), 1}}, {}), own);
    dial(resume, Purpose::resume, session_key);
    EXPECT_EQ(resume.statement().status, status);
    EXPECT_EQ(resume.has_proved_session(first.lane_key()), status == Status::accepted);
  }
}

TEST_F(Impostor, ThatAnswersAResumeIsNotBelieved) {
  victim.emplace(host, 1, Address::Kind::open, core::Config{});
  victim->addresses().insert(own.address);
  const auto listener = host.listen(2);
  send();
  // The first dial is an inquiry, the second makes the session, and its reset leads to the resume.
  for (const Purpose purpose : {Purpose::session, Purpose::session, Purpose::resume}) {
    run(100ms);
    Handshake handshake(listener->accept(), own);
    ASSERT_EQ(handshake.await_hello(), 0);
    ASSERT_EQ(handshake.hello().purpose, purpose);
    ASSERT_EQ(handshake.challenge(Status::accepted), 0);
    handshake.await_statement();
    run(10ms);
    ASSERT_EQ(handshake.await_statement(), 0);
    ASSERT_EQ(handshake.state({.status = handshake.statement().status}), 0);
    run(10ms);
    handshake.stream()->reset_on_close();
  }
  const auto completion = victim->next_completion();
  ASSERT_TRUE(completion);
  EXPECT_EQ(completion->failure.code, EACCES);
}

}  // namespace
}  // namespace weft::link
