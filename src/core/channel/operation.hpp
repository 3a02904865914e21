#pragma once

#include <optional>

#include "core/completion/completions.hpp"
#include "core/protocol/id_set.hpp"
#include "core/protocol/pool.hpp"
#include "link/link.hpp"

namespace weft::core {

/// A transmit request that could not end within its call.
struct Operation final : Hook<Queued>, ById, Pooled {
  enum class Stage : uint8_t { queued, sending, awaiting_answer, awaiting_match, copying };

  Request::Kind kind{};
  Stage stage{};
  uint8_t datatype = 0;
  uint8_t operation = 0;
  uint8_t segment_count = 0;
  bool wants_answer = false;
  bool is_strided = false;
  bool is_deferred = false;  ///< It is a rendezvous only for lack of credit.
  bool is_timed = false;     ///< See Bulk::begin_access.
  bool is_disowned = false;  ///< Its transmit context has closed, and nobody is to hear of it.
  uint64_t flags = 0;
  CompletionRequest completion;
  uint64_t tag = 0;
  uint64_t data = 0;
  size_t size = 0;
  size_t sent = 0;
  size_t to_send = 0;
  size_t answered = 0;      ///< Bytes of the result so far.
  uint64_t id = 0;          ///< Of its rendezvous.
  uint64_t serial = 0;      ///< Its place among the context's operations.
  uint64_t lent_until = 0;  ///< The link's mark after the last bytes that were lent to it.
  link::Buffers payload;
  Packer* packer = nullptr;  ///< In place of `payload`.
  link::Buffers result;
  Storage storage;                    ///< A copy of a small payload.
  std::unique_ptr<std::byte[]> kept;  ///< A copy of a large one, once it is disowned.
  std::array<wire::Segment, wire::segments_max> segments;
  std::optional<link::Bulk::Offer> offer;
  link::Bulk::Offer destination;  ///< The receiver's buffers, while this side helps to fill them.

  bool is_message() const { return kind <= Request::Kind::tagged; }
  bool has_result() const { return kind == Request::Kind::read || kind == Request::Kind::fetching_atomic; }
  bool needs_buffers() const { return has_result() || size > wire::inject_bytes_max; }
  /// An inject has no completion to wait for, so to the application it is complete once accepted.
  bool is_inject() const { return (flags & FI_INJECT) != 0 && !completion.entry && !has_result(); }
  /// Closing delivers these, since many callers never wait for them.
  bool is_small() const { return kind != Request::Kind::read && size <= wire::inject_bytes_max; }
  /// A read that the target carries out bit by bit, so that a later write could overtake it.
  bool is_slow_read() const { return kind == Request::Kind::read && size > wire::prompt_read_bytes_max; }
  /// A write that the target is to copy out of this process. If it cannot, the payload has to be the next to follow.
  bool is_offered_write() const { return kind == Request::Kind::write && offer; }

  /// Writes one frame: the header, and as much of the payload as the link takes. False if it has no room.
  bool emit(link::Link& link, Bytes header);
  /// Copies the payload, so that the application can have its buffer back. False if there is no memory.
  bool keep_payload();
};

/// For the last frame of a send that completes without an answer.
inline link::Stake stake_of_send(const CompletionRequest& request) {
  return request.entry ? link::Stake::completed : link::Stake::unwatched;
}

/// Where one context's operations begin and end. Each that is accepted ends exactly once, in end().
class Operations {
 public:
  Operations(Pool<Operation>& spares, Completions& completions) : spares_(spares), completions_(completions) {}

  /// Sets aside all that accept() needs, or throws.
  auto prepare() {
    auto operation = spares_.lease();
    completions_.sends().ensure();
    return operation;
  }
  /// Takes over a request, but for its payload. This cannot fail.
  void accept(Operation& operation, const Request& request);
  void defer(Operation& operation) {
    operation.is_deferred = true;
    ++deferred_count_;
  }
  bool has_deferred() const { return deferred_count_ != 0; }
  /// The operation leaves whichever list it is on.
  void end(Operation& operation, link::Failure failure);

  Completions& completions() const { return completions_; }

 private:
  Pool<Operation>& spares_;
  Completions& completions_;
  uint64_t last_serial_ = 0;
  size_t deferred_count_ = 0;
};

}  // namespace weft::core
