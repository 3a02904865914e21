#pragma once

#include <boost/intrusive/set.hpp>

#include "core/budget.hpp"
#include "core/mailbox.hpp"
#include "link/link.hpp"

namespace weft::core {

class Inbox;
using ById = boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

/// A set of objects by their `id` member, without allocation.
template <typename T>
struct IdOf {
  using type = uint64_t;
  uint64_t operator()(const T& object) const { return object.id; }
};
template <typename T>
using IdSet =
    boost::intrusive::set<T, boost::intrusive::key_of_value<IdOf<T>>, boost::intrusive::constant_time_size<false>>;

/// A message whose payload is on its way, to a receive, to an envelope or to nowhere.
struct Arrival final : link::Sink, Hook<Queued>, ById, Pooled {
  Inbox* inbox = nullptr;
  Receive* receive = nullptr;
  Envelope* envelope = nullptr;
  size_t place = 0;  ///< In a multi-receive buffer.
  uint64_t tag = 0;
  Summary summary;
  uint64_t id = 0;  ///< 0 if the payload came unasked.
  size_t arrived = 0;
  link::Bulk::Copy copy;  ///< Its `local` and `size` serve payload in frames as well.

  Room room() override { return copy.local.at(arrived); }
  void advance(size_t bytes) override;
  size_t left() const { return copy.size - arrived; }
};

/// The messages that come from one peer: matches them, keeps the unexpected ones, and gets their payload.
class Inbox {
 public:
  explicit Inbox(Peer& peer);

  // Frames. They throw only before they have changed anything, and return false for a violation.
  bool on_message(Bytes frame, size_t body_bytes);
  bool on_announce(Bytes frame);
  bool on_payload(Bytes frame, size_t body_bytes);
  bool on_withdraw(Bytes frame);
  void on_want_credit(size_t needed);
  bool on_surrender(size_t bytes);
  Allowance& allowance() { return allowance_; }
  /// The message that the next `more` frame continues, if any.
  Arrival* unfinished() const { return eager_; }

  /// Gives an unexpected message to a receive. False if it turns out to have been withdrawn.
  bool deliver(Envelope& envelope, Receive& receive);
  /// Reports an unexpected message to a peek.
  void show(const Envelope& envelope, const Notice& notice);
  void discard(Envelope& envelope);

  /// Copies a chunk of a bulk transfer. True if it did.
  bool pump();
  bool is_busy() const { return !pulling_.empty(); }
  /// Calls `visit` with each message that is arriving in a receive.
  template <typename Visit>
  void for_each_arrival(Visit visit) {
    const auto with_receive = [&](Arrival& arrival) {
      if (arrival.receive != nullptr) {
        visit(arrival);
      }
    };
    if (eager_ != nullptr) {
      with_receive(*eager_);
    }
    std::for_each(fetching_.begin(), fetching_.end(), with_receive);
    std::for_each(pulling_.begin(), pulling_.end(), with_receive);
  }
  bool holds_receives() const;
  bool expects_payload() const { return holds_receives() || announced_count_ != 0; }
  bool holds_envelopes() const { return envelope_count_ != 0; }

  void on_connected();
  /// The session is over. What has wholly arrived stays.
  void on_ended(link::Failure failure, bool orderly);
  /// The worker is closing, and no user's buffer is to be written any more.
  void stop_receiving();
  /// The receive context is closing: its buffers are free on return, and the rest of their messages is dropped.
  void abandon_receives();

 private:
  friend struct Arrival;

  void begin_message(uint64_t tag, Summary summary, Bytes bytes, Receive* receive);
  Envelope& file(Envelope& envelope, uint64_t tag, const Summary& summary, Envelope::State state);
  void unfile(Envelope& envelope);
  void lose(Envelope& envelope, link::Failure failure, bool keep);
  Arrival& open(Arrival& arrival, uint64_t tag, const Summary& summary, uint64_t id);
  void direct(Arrival& arrival, Receive& receive);
  void get_payload(Arrival& arrival, const link::Bulk::Offer* offer);
  void fetch(Arrival& arrival);
  void finish(Arrival& arrival);
  void retire(Arrival& arrival, link::Failure failure);
  void free_credit(const Summary& summary);
  void return_credit();
  void send_transfer(wire::Kind kind, uint64_t id, uint64_t size, Bytes rest = {});

  Peer& peer_;
  Worker& worker_;
  Arrival* eager_ = nullptr;
  Allowance allowance_;
  IdSet<Arrival> fetching_;
  List<Arrival, Queued> pulling_;
  size_t envelope_count_ = 0;
  size_t announced_count_ = 0;  ///< Envelopes whose payload is with the peer.
  uint32_t session_ = 0;
};

}  // namespace weft::core
