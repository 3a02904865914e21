#pragma once

#include "core/match/matcher.hpp"
#include "core/protocol/request.hpp"
#include "link/session/session.hpp"

namespace weft::core {

/// What a receiver learns of a message, besides its envelope.
struct MessageInfo {
  uint64_t data = 0;
  uint64_t size = 0;
  uint8_t flags = 0;  ///< As in wire::Header.

  bool is_tagged() const { return (flags & wire::tagged) != 0; }
  bool has_data() const { return (flags & wire::has_data) != 0; }
  bool is_deferred() const { return (flags & wire::deferred) != 0; }
  uint64_t completion_flags() const {
    static constexpr std::array<uint64_t, 4> table{FI_RECV | FI_MSG, FI_RECV | FI_TAGGED,
                                                   FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA,
                                                   FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA};
    static_assert(wire::tagged == 1 && wire::has_data == 2);
    return table[flags % table.size()];
  }
  /// An eager payload counts against either the cap on injects or its sender's credit. A pulled one counts as an
  /// inject.
  size_t injected_bytes() const { return (flags & wire::injected) != 0 ? size : 0; }
  size_t credit() const { return size - injected_bytes(); }
};

struct PostedReceive : Pattern, Pooled {
  CompletionRequest completion;
  bool tagged = false;
  bool multi = false;
  bool posted = false;    ///< It is in the matcher.
  bool spent = false;     ///< It takes no more messages.
  uint32_t arriving = 0;  ///< Messages that have matched it and are not yet whole.
  /// The size of its first buffer, if it takes one message and ends with an entry and nothing else. Otherwise -1.
  ptrdiff_t plain_bytes = -1;
  size_t used = 0;        ///< Of a multi-receive buffer.
  link::Failure parting;  ///< The error with which it is returned; none if it is only full.
  link::Buffers buffers;
  Packer* packer = nullptr;  ///< If there is one, only the size of `buffers` counts.

  /// Stores the first bytes of a message, or as many as fit.
  void store(size_t place, Bytes bytes) const {
    packer != nullptr ? packer->unpack(bytes.first(std::min(bytes.size(), buffers.size())))
                      : buffers.slice(place, bytes.size()).scatter(bytes);
  }
};

struct UnexpectedMessage;

/// The receiving end of the session that an unexpected message came by.
class MessageSource {
 public:
  /// Gives the message to a receive. False if it turns out to have been withdrawn.
  virtual bool deliver(UnexpectedMessage& message, PostedReceive& receive) = 0;
  /// Reports it to a peek.
  virtual void show(const UnexpectedMessage& message, const CompletionRequest& request) = 0;
  virtual void discard(UnexpectedMessage& message) = 0;
  /// Fetches a deferred payload with no receive for it, if flow control allows. That lets its send complete.
  virtual void pull(UnexpectedMessage& message) = 0;
  virtual const link::Session& session() const = 0;

 protected:
  ~MessageSource() = default;
};

/// A message that came before its receive.
struct UnexpectedMessage : Envelope, Pooled {
  enum class State : uint8_t {
    stored,     ///< Eager or pulled, and whole.
    arriving,   ///< Eager or pulled, and not yet whole.
    requested,  ///< A rendezvous: the payload is with the sender.
    offered,    ///< The same, and the receiver may copy it from there.
    lost,       ///< Its payload will never come.
  };

  MessageInfo info;
  MessageSource* from = nullptr;
  union {
    uint64_t id;            ///< Of a rendezvous: the sender's name for it.
    link::Failure failure;  ///< Why it is lost.
  };
  const void* claimant = nullptr;
  uint32_t link_number = 0;  ///< Tells which of its session's links it came by.
  State state = State::stored;
  bool claimed = false;
  Storage storage;  ///< The payload, or the offer.

  UnexpectedMessage() : id(0) {}
  bool is_with_sender() const { return state == State::requested || state == State::offered; }
};

}  // namespace weft::core
