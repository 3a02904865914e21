#pragma once

#include "core/address/routes.hpp"
#include "core/flow/inbound_flow.hpp"
#include "core/match/match_queues.hpp"
#include "core/message/rendezvous_receiver.hpp"

namespace weft::core {

/// The messages that come from one peer: matches them, keeps the unexpected ones, and completes their receives.
class MessageReceiver final : private MessageSource, private IncomingMessage::Owner {
 public:
  /// The parts of the context that it works with.
  struct Shared {
    MatchQueues& queues;
    Completions& completions;
    const Routes& routes;
    const Config& config;
    Pool<IncomingMessage>& spares;
    link::SessionTable& sessions;
  };

  MessageReceiver(Channel& channel, ReplyQueue& replies, InboundFlow& flow, const Shared& shared)
      : channel_(channel),
        flow_(flow),
        shared_(shared),
        wants_sources_(shared.config.sources || shared.config.source_errors),
        replies_(replies),
        rendezvous_(channel, replies) {}

  /// Whether an entry in that queue is all that the application wants to know of a message from this peer.
  bool reports_only_to(const CompletionQueue* queue) const {
    return shared_.completions.receives().queue().get() == queue && !wants_sources_ &&
           shared_.completions.counter(CounterEvent::receive) == nullptr;
  }
  /// If so, the fast path for a frame: a short inject, for the earliest receive. `report` takes the entry, or declines.
  /// False if the frame has to go the general way.
  template <typename Report>
  bool try_deliver(Bytes frame, Report report);
  // Frames. They throw only before they have changed anything, and return false for a violation.
  bool on_message(Bytes frame, size_t body_bytes);
  bool on_request_to_send(Bytes frame);
  bool on_withdraw(Bytes frame);
  /// The eager message that the next `more` frame continues, if any.
  IncomingMessage* unfinished() const { return eager_; }
  RendezvousReceiver& rendezvous() { return rendezvous_; }
  const RendezvousReceiver& rendezvous() const { return rendezvous_; }

  /// Calls `visit` with each message that is arriving in a receive.
  template <typename Visit>
  void for_each_matched(Visit visit) {
    const auto if_matched = [&](IncomingMessage& message) {
      if (message.receive != nullptr) {
        visit(message);
      }
    };
    if (eager_ != nullptr) {
      if_matched(*eager_);
    }
    rendezvous_.for_each(if_matched);
  }
  bool holds_receives() const { return (eager_ != nullptr && eager_->receive != nullptr) || !rendezvous_.empty(); }
  bool expects_payload() const { return holds_receives() || with_sender_count_ != 0; }

  /// The link is gone. What has wholly arrived stays.
  void on_ended(link::Failure failure, bool orderly);
  /// The context is closing, and no buffer of the application's is to be written any more.
  void stop_receiving();
  /// Only the receive context is closing: its buffers are free on return, and the rest of their messages is dropped.
  void abandon_receives();

 private:
  bool deliver(UnexpectedMessage& message, PostedReceive& receive) override;
  void show(const UnexpectedMessage& message, const CompletionRequest& request) override;
  void discard(UnexpectedMessage& message) override;
  void pull(UnexpectedMessage& message) override;
  const link::Session& session() const override { return channel_; }
  void on_arrived(IncomingMessage& message) override;

  void begin_eager(uint64_t tag, MessageInfo info, Bytes bytes, PostedReceive* receive);
  IncomingMessage& open(IncomingMessage& message, uint64_t tag, const MessageInfo& info, uint64_t id);
  void direct(IncomingMessage& message, PostedReceive& receive);
  void retire(IncomingMessage& message, link::Failure failure);
  void fail(IncomingMessage& message, link::Failure failure, bool keep);
  IncomingMessage& arrival_of(const UnexpectedMessage& message);
  UnexpectedMessage& file(UnexpectedMessage& message, uint64_t tag, const MessageInfo& info,
                          UnexpectedMessage::State state);
  void unfile(UnexpectedMessage& message);
  void lose(UnexpectedMessage& message, link::Failure failure, bool keep);

  Completion describe(uint64_t tag, const MessageInfo& info) const;
  void complete(PostedReceive& receive, size_t place, uint64_t tag, const MessageInfo& info, link::Failure failure);
  link::Failure introduce_sender();

  Channel& channel_;
  InboundFlow& flow_;
  const Shared shared_;
  const bool wants_sources_;
  IncomingMessage* eager_ = nullptr;
  ReplyQueue& replies_;
  RendezvousReceiver rendezvous_;
  size_t with_sender_count_ = 0;  ///< Unexpected messages whose payload is with the peer.
  uint32_t link_number_ = 0;
};

// Everything that on_message() checks is checked here too, since the frame comes from another process.
template <typename Report>
bool MessageReceiver::try_deliver(Bytes frame, Report report) {
  const size_t size = frame.size() - sizeof(wire::Message);
  if (size > link::short_bytes_max) [[unlikely]] {
    return false;
  }
  const auto header = wire::load<uint64_t>(frame, offsetof(wire::Message, header));
  const MessageInfo info{.size = size, .flags = std::bit_cast<wire::Header>(header).flags};
  constexpr auto free_bits = std::bit_cast<uint64_t>(wire::Header{.flags = wire::tagged | wire::has_data});
  if ((header & ~free_bits) != wire::inject_header(0, size)) [[unlikely]] {
    return false;
  }
  const auto tag = wire::load<uint64_t>(frame, offsetof(wire::Message, tag));
  MatchQueues& queues = shared_.queues;
  Matcher& matcher = queues.matcher(info.is_tagged());
  auto* const receive = static_cast<PostedReceive*>(matcher.match_front(tag, channel_.key().identity));
  if (receive == nullptr || receive->plain_bytes < static_cast<ptrdiff_t>(size)) [[unlikely]] {
    return false;
  }
  // If the report is then declined, on_message() copies the same bytes again.
  std::byte* const buffer = receive->buffers.front().data();
  link::copy_short(buffer, frame.data() + sizeof(wire::Message), size);
  if (!report(Completion{.context = receive->completion.context,
                         .flags = info.completion_flags(),
                         .size = size,
                         .buffer = buffer,
                         .data = info.has_data() ? wire::load<uint64_t>(frame, offsetof(wire::Message, data)) : 0,
                         .tag = tag})) [[unlikely]] {
    return false;
  }
  channel_.traffic.count_received(size);
  matcher.remove(*receive);
  queues.recycle(*receive);
  return true;
}

}  // namespace weft::core
