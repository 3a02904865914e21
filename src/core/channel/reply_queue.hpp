#pragma once

#include <utility>

#include "core/channel/channel.hpp"
#include "core/completion/completions.hpp"
#include "core/memory/regions.hpp"
#include "core/protocol/wire.hpp"

namespace weft::core {

/// A frame that found the link full, or a large read that is answered as the link has room.
struct Reply : Hook<Queued>, Pooled {
  bool is_read = false;
  uint32_t acknowledgements = 0;
  size_t size = 0;
  size_t sent = 0;
  Storage frame;
  RemoteIov iov;
  std::optional<link::Bulk::Offer> offer;  ///< The initiator's buffers, for as long as they can be written.
};

/// Every frame to one peer that is not a request. None of them waits for credit, and they keep their order.
class ReplyQueue final : private RegionCache::Lender {
 public:
  ReplyQueue(Channel& channel, Pool<Reply>& spares, RegionCache& regions, Completions& completions)
      : channel_(channel), spares_(spares), regions_(regions), completions_(completions) {}

  /// Never throws. Without memory to queue the frame, it ends the link.
  void send(Bytes frame, Bytes rest = {});
  void send(const wire::Header& header) { send(link::bytes_of(header)); }

  // Answers, one for each request that wants one.
  /// These are sent together, before the poll returns.
  void acknowledge();
  void refuse(wire::AccessError error);
  void give_result(Bytes bytes) { send(link::bytes_of(answer(wire::Kind::result)), bytes); }
  /// Room for the bytes of a small result, which end() sends. Throws if there is none.
  Room begin_result(size_t size);
  void end(link::Stake stake = link::Stake::owed);
  /// Throws if there is no memory.
  void answer_read(const RemoteIov& iov, const link::Bulk::Offer* offer);

  bool pump();
  bool is_busy() const { return acknowledgements_ != 0 || !queue_.empty(); }
  size_t queued() const { return queued_; }
  /// Has the link stop using the regions that it sends the results of reads from.
  void take_back_loans() override;
  /// Drops what is queued.
  void clear();

 private:
  Room begin(size_t size);
  Room enqueue(size_t size);
  bool write(Reply& reply);
  bool write_result(Reply& reply);
  void copy_across(Reply& reply, Room run);
  void pop();
  wire::Header answer(wire::Kind kind) { return {.kind = kind, .count = std::exchange(acknowledgements_, 0)}; }

  Channel& channel_;
  uint32_t acknowledgements_ = 0;
  size_t direct_bytes_ = 0;  ///< Of the frame that is being written straight into the link.
  List<Reply, Queued> queue_;
  size_t queued_ = 0;
  uint64_t lent_until_ = 0;  ///< The link's mark after the last bytes of a region that were lent to it.
  Pool<Reply>& spares_;
  RegionCache& regions_;
  Completions& completions_;
};

}  // namespace weft::core
