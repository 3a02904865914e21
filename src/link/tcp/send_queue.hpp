#pragma once

#include <boost/circular_buffer.hpp>
#include <cstdint>
#include <memory>

#include "link/link.hpp"

namespace weft::link::tcp {

/// Every byte of a session from the oldest that the peer has not acknowledged, so that a new socket can take up where
/// the old one broke. Small frames are copied; large payloads stay in their owners' buffers.
class SendQueue {
 public:
  /// Room to append `bytes`, and then to lend or mark once. Null if there is no memory.
  std::byte* reserve(size_t bytes);
  void append(size_t bytes);
  void lend(Bytes bytes);
  /// Replaces what was lent by copies. False if there is no memory.
  bool copy_loans();
  /// Whether sending on from here would come to lent bytes that were unmapped before they could be copied.
  bool has_lost_from(uint64_t position) const { return position < lost_end_; }
  /// A completed send ends here.
  void mark(Stake stake) { marks_.push_back(Mark{end_, stake}); }

  /// Describes the unacknowledged bytes between two positions, or the first of them. Returns how many parts that took.
  size_t gather(uint64_t from, uint64_t to, std::span<iovec> parts) const;
  void wrote(size_t bytes) { written_ += bytes; }
  /// Forgets the bytes before `position`. False if that is not a position between acknowledged() and written().
  bool acknowledge(uint64_t position);
  void rewind() { written_ = acknowledged_; }
  /// Gives back memory that an idle session has no use for.
  void shrink();

  // Positions count the session's bytes from its start.
  uint64_t acknowledged() const { return acknowledged_; }
  uint64_t written() const { return written_; }
  uint64_t end() const { return end_; }
  uint64_t unsent_bytes() const { return end_ - written_; }
  size_t copied_bytes() const { return tail_ - head_; }
  Unconfirmed marks_past(uint64_t position) const;

 private:
  struct Loan {
    uint64_t position;
    Bytes bytes;
    std::unique_ptr<std::byte[]> copy;  ///< Where the bytes lie once their owner has wanted them back.
  };
  struct Mark {
    uint64_t position;
    Stake stake;
  };

  bool relocate(size_t capacity);

  std::unique_ptr<std::byte[]> copies_;
  size_t capacity_ = 0;
  size_t head_ = 0;
  size_t tail_ = 0;
  boost::circular_buffer<Loan> loans_;
  boost::circular_buffer<Mark> marks_;
  uint64_t acknowledged_ = 0;
  uint64_t written_ = 0;
  uint64_t end_ = 0;
  uint64_t lost_end_ = 0;
};

}  // namespace weft::link::tcp
