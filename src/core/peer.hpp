#pragma once

#include "core/message/message_receiver.hpp"
#include "core/rma/target.hpp"
#include "core/transmit/transmit_queue.hpp"
#include "core/worker.hpp"

namespace weft::core {

/// The protocol between one context and one other: hands each frame to the part that it concerns, and ends the work of
/// all parts when the link ends.
class Peer final : public Channel, private InboundFlow::Sender {
 public:
  class Owner {
   public:
    virtual void on_connected(Peer& peer, Bytes data) = 0;
    /// The peer's own operations have ended by now.
    virtual void on_ended(Peer& peer, const link::Ending& ending) = 0;
    virtual void on_taken_over(Peer& /*old*/, Peer& /*heir*/) {}

   protected:
    ~Owner() = default;
  };
  /// The parts of the context that its peers work with.
  struct Shared {
    Owner& owner;
    Worker& worker;
    link::SessionTable& sessions;
    const Config& config;
    Completions& completions;
    MatchQueues& queues;
    const Routes& routes;
    FlowControl& flow_control;
    Operations& operations;
  };

  Peer(Supervisor& supervisor, link::PeerKey key, const Shared& shared);

  TransmitQueue& transmit_queue() { return transmit_; }
  MessageReceiver& receiver() { return receiver_; }
  /// Whether the last message or write from this peer is whole, so that another may follow.
  bool is_between_requests() const { return receiver_.unfinished() == nullptr && target_.left() == 0; }

  bool pump() override;
  bool is_busy() const override {
    return link() != nullptr && (replies_.is_busy() || transmit_.is_busy() || receiver_.rendezvous().is_busy() ||
                                 target_.is_busy() || owes_farewell());
  }
  /// Ends the link in good order, once what is queued has gone.
  void leave();
  /// After leave(): whether sends or answers have yet to reach the peer's weft.
  bool is_owed() const { return transmit_.owes() || (link() != nullptr && (replies_.is_busy() || link()->owes())); }
  /// Whether a transfer that is under way may still touch the application's buffers.
  bool needs_buffers() { return transmit_.count(&Operation::needs_buffers) != 0 || receiver_.holds_receives(); }

 private:
  bool on_frame(Bytes frame, size_t body_bytes) override;
  bool take_frame(Bytes frame, size_t body_bytes);
  /// Any frame but a message. False for a violation.
  bool dispatch(Bytes frame, size_t body_bytes);
  bool on_more(Bytes bytes, size_t body_bytes);
  bool owes_farewell() const { return is_hanging_up() && can_write(); }

  void on_connected(Bytes data) override;
  bool on_ended(const link::Ending& ending) override;
  void on_peer_told() override;
  bool sends_no_more(const link::Ending& ending) const;
  void log_failure(const link::Ending& ending, size_t lost_sends);
  void take_over(Session& other) override;
  bool is_needed() const override { return routing.is_routed || flow_.unexpected_count() != 0; }

  void send_control(const wire::Header& header) override { replies_.send(header); }
  void wake() override { link()->wake_peer(); }
  Identity identity() const override { return key().identity; }
  os::Text sender_name() const override { return name(); }

  ReplyQueue replies_;
  InboundFlow flow_;
  TransmitQueue transmit_;
  MessageReceiver receiver_;
  RmaTarget target_;
  const Shared& shared_;
  bool has_warned_ = false;
};

/// Every session in a context's table is a Peer.
template <typename Visit>
void for_each_peer(const link::SessionTable& sessions, Visit visit) {
  for (const auto& entry : sessions.sessions()) {
    visit(static_cast<Peer&>(*entry.second));
  }
}

os::Text describe_loss(size_t sends);

}  // namespace weft::core
