#pragma once

#include "core/address/routes.hpp"
#include "core/channel/reply_queue.hpp"
#include "core/protocol/config.hpp"

namespace weft::core {

/// Carries out one peer's reads, writes and atomics. Only the target ever touches a region.
class RmaTarget final : public link::Sink {
 public:
  RmaTarget(Channel& channel, ReplyQueue& replies, RegionCache& regions, Completions& completions, const Routes& routes,
            const Config& config)
      : channel_(channel),
        replies_(replies),
        regions_(regions),
        completions_(completions),
        routes_(routes),
        config_(config) {}

  /// Throws only before it has changed anything, and returns false for a violation.
  bool on_access(Bytes frame, size_t body_bytes);

  /// How much of a write has yet to come.
  size_t left() const { return left_; }
  Room room() override;
  void advance(size_t bytes) override;

  /// Copies the next run of an offered write out of the initiator. True if it did anything.
  bool pump();
  bool is_busy() const { return offer_.has_value(); }

  void on_ended();

 private:
  void read(const link::Bulk::Offer* offer);
  bool on_offer(Bytes frame);
  void begin_write(Bytes bytes);
  bool atomic(Bytes operands);
  wire::AccessError check(uint64_t access);
  void report_data(uint64_t flags);

  Channel& channel_;
  ReplyQueue& replies_;
  RegionCache& regions_;
  Completions& completions_;
  const Routes& routes_;
  const Config& config_;
  size_t left_ = 0;
  bool holds_entry_ = false;
  wire::AccessError error_ = wire::AccessError::none;
  wire::Access request_{};
  RemoteIov iov_;
  std::optional<link::Bulk::Offer> offer_;  ///< Of the write that is under way.
};

}  // namespace weft::core
