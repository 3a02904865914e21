#pragma once

#include "core/flow/credit_window.hpp"
#include "core/match/entries.hpp"

namespace weft::core {

class FlowControl;
struct Paused;
struct Deferring;
struct Connected;

/// Flow control as a receiver sees it, for one peer. on_received() gives credit back, and the sender takes it in
/// SendCredit::on_credit().
class InboundFlow : public Hook<Paused>, public Hook<Deferring>, public Hook<Connected> {
 public:
  /// The way back to the peer.
  class Sender {
   public:
    virtual void send_control(const wire::Header& header) = 0;
    /// Wakes the peer, so that it reads the control frame even while its application computes.
    virtual void wake() = 0;
    virtual Identity identity() const = 0;
    virtual os::Text sender_name() const = 0;

   protected:
    ~Sender() = default;
  };

  InboundFlow(FlowControl& control, Sender& sender) : control_(control), sender_(sender) {}

  void open();
  void close();

  /// Whether the peer was allowed to send this eagerly.
  bool allows(const MessageInfo& info) const {
    return (info.flags & wire::injected) != 0 ? info.size <= wire::inject_bytes_max : window_.covers(info.size);
  }
  /// An eager message has begun to arrive.
  void on_eager(const MessageInfo& info) { window_.spend(info.credit()); }
  /// The payload of an eager message is in its receive, or has been dropped.
  void on_received(const MessageInfo& info) {
    if ((info.flags & wire::injected) == 0 && window_.free(info.size)) [[unlikely]] {
      return_credit();
    }
  }
  /// The same for one that came by an earlier link, whose window is closed.
  void on_received_late(const MessageInfo& info);

  void on_unexpected(const MessageInfo& info);
  void on_unexpected_gone(const MessageInfo& info);
  bool may_pull() const;
  /// A deferred payload is being fetched. This changes `info` into that of an inject.
  void on_pulled(MessageInfo& info);
  size_t unexpected_count() const { return unexpected_count_; }

  // Frames.
  void on_want_credit(size_t needed);
  /// False if the peer gives back more than it had.
  bool on_surrender(size_t bytes);

 private:
  friend class FlowControl;
  void on_deferred_gone();
  void return_credit();
  void give_credit(size_t bytes, uint8_t flags = 0);

  CreditWindow window_;
  uint32_t unexpected_count_ = 0;
  uint32_t deferred_count_ = 0;
  FlowControl& control_;
  Sender& sender_;
};

}  // namespace weft::core
