#pragma once

#include <rdma/fabric.h>

#include <span>

#include "core/protocol/packer.hpp"
#include "core/protocol/wire.hpp"

namespace weft::core {

class Counter;

/// How the application is to hear of an operation's end. An error always gets an entry.
struct CompletionRequest {
  void* context = nullptr;
  Counter* counter = nullptr;  ///< The completion counter of deferred work.
  bool entry = false;          ///< Success gets an entry too.
  bool counted = true;         ///< It counts on the endpoint's counter.

  /// A plain copy would read in wider pieces than the caller has just written, which stalls the processor.
  void assign(const CompletionRequest& other) {
    context = other.context;
    counter = other.counter;
    entry = other.entry;
    counted = other.counted;
  }
};

/// Something to transmit. It is checked already, and its lists last only for the call.
struct Request {
  enum class Kind : uint8_t { message, tagged, write, read, atomic, fetching_atomic };

  Kind kind;
  uint8_t datatype = 0;
  uint8_t operation = 0;
  bool is_strided = false;  ///< `data` is a wire::Stride.
  /// FI_INJECT, FI_REMOTE_CQ_DATA, FI_FENCE, FI_MORE, FI_TRIGGER and a completion level count here.
  uint64_t flags = 0;
  fi_addr_t destination = 0;
  CompletionRequest completion;
  uint64_t tag = 0;
  uint64_t data = 0;
  size_t size = 0;
  std::span<const iovec> local;  ///< What is sent; for a read, where the bytes go.
  std::span<const wire::Segment> remote;
  std::span<const iovec> compare;
  std::span<const iovec> result;
  Packer* packer = nullptr;  ///< In place of `local`, for a message that is too large to inject.

  bool is_message() const { return kind <= Kind::tagged; }
};

/// A message that is copied at once, and whose success nobody hears of.
struct Inject {
  fi_addr_t destination = 0;
  uint8_t flags = 0;  ///< wire::tagged and wire::has_data.
  uint64_t tag = 0;
  uint64_t data = 0;
  link::Bytes payload;
};

/// A buffer to receive into, or a question about unexpected messages.
struct ReceiveRequest {
  bool tagged = false;
  uint64_t flags = 0;  ///< FI_MULTI_RECV, FI_PEEK, FI_CLAIM and FI_DISCARD count here.
  fi_addr_t source = FI_ADDR_UNSPEC;
  CompletionRequest completion;
  uint64_t tag = 0;
  uint64_t ignore = 0;
  std::span<const iovec> buffers;
  Packer* packer = nullptr;  ///< It takes the message, and `buffers` only tells how much of that.
};

}  // namespace weft::core
