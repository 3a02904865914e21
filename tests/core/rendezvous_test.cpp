// The two halves of the rendezvous protocol on a link to itself. The test stands in for matching.
#include <gtest/gtest.h>

#include <numeric>

#include "core/application.hpp"
#include "core/message/rendezvous_receiver.hpp"
#include "core/message/rendezvous_sender.hpp"
#include "link/self/self_link.hpp"
#include "sim/world.hpp"

namespace weft::core {
namespace {

/// What a worker would give a channel.
struct Surroundings : link::PollScheduler::Ticker, link::Session::Supervisor {
  Surroundings() { completions.bind(true, application.queue); }
  virtual ~Surroundings() = default;

  void want_slow_ticks() override {}
  void want_ticks() override {}
  void watch(link::Poller& /*poller*/) override {}
  void on_trouble(link::Session& /*session*/) override {}

  sim::World world{1};
  sim::Host host{world, 1};
  link::Options options;
  link::PollScheduler scheduler{host, options, *this};
  BusyChannels busy{*this};
  Application application;
  Completions completions;
  RegionTable region_table;
  RegionCache regions{region_table};
  Pool<Reply> spare_replies;
  Pool<Operation> spare_operations;
  Operations operations{spare_operations, completions};
};

class RendezvousAlone : public testing::Test,
                        protected Surroundings,
                        protected Channel,
                        private IncomingMessage::Owner {
 protected:
  RendezvousAlone() : Channel(*this, {}, busy) {
    link_up(std::make_unique<link::SelfLink>(scheduler, static_cast<link::Receiver&>(*this)));
    std::iota(sent.begin(), sent.end(), 0);
  }
  ~RendezvousAlone() override { sender.fail_all({}); }

  void send() {
    const iovec part{sent.data(), sizeof sent};
    auto operation = operations.prepare();
    operations.accept(*operation, {.completion = {.context = &sent, .entry = true}, .size = part.iov_len});
    operation->payload.assign({&part, 1});
    ASSERT_TRUE(sender.begin(*operation.release(), {}));
    run();
  }
  void match(size_t room) {
    message.owner = this;
    message.id = request.id;
    message.copy.local.append(reinterpret_cast<std::byte*>(received.data()), room);
    receiver.begin(message, nullptr);
  }
  void run() {
    while (scheduler.poll() || busy.pump()) {
    }
  }
  static wire::Transfer transfer(wire::Kind kind, uint64_t id, uint64_t size) { return {{.kind = kind}, id, size}; }

  std::array<uint32_t, 50'000> sent{};
  std::array<uint32_t, 50'000> received{};
  ReplyQueue replies{*this, spare_replies, regions, completions};
  RendezvousSender sender{*this, replies, operations};
  RendezvousReceiver receiver{*this, replies};
  IncomingMessage message;
  wire::RequestToSend request{};
  bool has_arrived = false;
  bool was_withdrawn = false;

 private:
  bool on_frame(Bytes frame, size_t body_bytes) override {
    const auto kind = static_cast<wire::Kind>(frame[0]);
    was_withdrawn |= kind == wire::Kind::withdraw;
    EXPECT_TRUE(kind == wire::Kind::request_to_send ? wire::take(frame, request)
                : kind == wire::Kind::payload       ? receiver.on_payload(frame, body_bytes)
                                                    : was_withdrawn || sender.on_frame(frame));
    return true;
  }
  void on_arrived(IncomingMessage& whole) override {
    has_arrived = true;
    static_cast<ById&>(whole).unlink();
  }
  bool pump() override { return sender.pump(); }
  bool is_busy() const override { return sender.is_busy(); }
  void on_connected(Bytes /*data*/) override {}
  bool on_ended(const link::Ending& /*ending*/) override { return false; }
  void on_peer_told() override {}
  void take_over(Session& /*other*/) override {}
  bool is_needed() const override { return true; }
};

TEST_F(RendezvousAlone, ThePayloadWaitsForItsReceiveAndTheSendCompletesAtTheFinish) {
  send();
  EXPECT_EQ(request.size, sizeof sent);
  match(sizeof received);
  EXPECT_FALSE(has_arrived);
  run();
  EXPECT_TRUE(has_arrived);
  EXPECT_EQ(received, sent);
  EXPECT_TRUE(application.entries().empty());
  receiver.finish(request.id);
  run();
  EXPECT_EQ(application.codes(), std::vector{0});
  EXPECT_TRUE(sender.empty() && receiver.empty());
}

TEST_F(RendezvousAlone, OnlyWhatFitsTheReceiveTravels) {
  send();
  match(8);
  run();
  EXPECT_TRUE(has_arrived);
  EXPECT_EQ(message.arrived, 8U);
  EXPECT_EQ(received[1], 1U);
  EXPECT_EQ(received[2], 0U);
}

TEST_F(RendezvousAlone, AnUnmatchedSendCanBeCancelledAndALateReplyIsHarmless) {
  send();
  EXPECT_TRUE(sender.cancel(&sent));
  run();
  EXPECT_TRUE(was_withdrawn);
  EXPECT_TRUE(sender.on_frame(link::bytes_of(transfer(wire::Kind::clear_to_send, request.id, 8))));
  EXPECT_EQ(application.codes(), std::vector{FI_ECANCELED});
}

TEST_F(RendezvousAlone, AMatchedSendCannotBeCancelled) {
  send();
  match(sizeof received);
  scheduler.poll();
  EXPECT_FALSE(sender.cancel(&sent));
}

TEST_F(RendezvousAlone, FramesThatNameWhatIsNotThereAreViolations) {
  send();
  EXPECT_FALSE(sender.on_frame(link::bytes_of(transfer(wire::Kind::clear_to_send, request.id, sizeof sent + 1))));
  EXPECT_FALSE(sender.on_frame(link::bytes_of(transfer(wire::Kind::finish, request.id + 1, 0))));
  EXPECT_FALSE(sender.on_frame(link::bytes_of(transfer(wire::Kind::assist, request.id, 8))));
  EXPECT_FALSE(receiver.on_payload(link::bytes_of(transfer(wire::Kind::payload, request.id, 0)), 8));
}

}  // namespace
}  // namespace weft::core
