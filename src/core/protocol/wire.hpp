#pragma once

#include <bit>
#include <cstdint>
#include <cstring>

#include "link/buffers.hpp"

/// The frames of the protocol, which are the same on every path. Numbers are in the machine's own byte order, and
/// payload follows the structure. A change here needs a new link::wire_version.
namespace weft::core::wire {

enum class Kind : uint8_t {
  // Requests. They take effect in the order sent.
  message = 1,      ///< Message, and the first of its payload.
  request_to_send,  ///< RequestToSend: a message whose payload stays with its sender. A Bulk::Offer may follow.
  write,            ///< Access, its Segments, and the first of the payload.
  read,             ///< Access and its Segments.
  atomic,           ///< Access, its Segments, the operands, and the values to compare with.
  more,             ///< Header, and more payload of the last message or write.

  // The rest of one rendezvous, named by Transfer::id.
  clear_to_send,  ///< Receiver: send `size` bytes in frames.
  assist,         ///< Receiver: help to copy `size` bytes into the buffers of the Bulk::Offer that follows.
  finish,         ///< Receiver: your buffer is free.
  payload,        ///< Sender: the next of those bytes.
  withdraw,       ///< Sender: the message was cancelled.

  // Answers to the requests that want one, in their order. Each first acknowledges Header::count requests.
  acknowledge,  ///< It says nothing more.
  result,       ///< The request after those gets the bytes that follow.
  refuse,       ///< The request after those has failed, for the AccessError in Header::detail.

  // Flow control. They never wait for credit themselves.
  credit,       ///< Header::count more bytes may be sent unasked.
  want_credit,  ///< The next message needs Header::count.
  recall,       ///< Keep no more credit than Header::count.
  surrender,    ///< The answer: Header::count bytes of credit come back.
  pause,        ///< Send no more messages.
  proceed,

  send_rest,  ///< Transfer: the target has copied `size` bytes of an offered write, and needs the rest in frames.
};

// Header::flags.
inline constexpr uint8_t tagged = 1;
inline constexpr uint8_t has_data = 2;
inline constexpr uint8_t wants_answer = 4;  ///< For an atomic: the old values.
inline constexpr uint8_t injected = 8;      ///< It has used no credit.
inline constexpr uint8_t is_reply = 16;     ///< This credit answers want_credit.
inline constexpr uint8_t deferred = 32;  ///< This message would be eager but for credit, so it may be pulled unmatched.
inline constexpr uint8_t strided = 64;   ///< Access::data is a Stride.
/// For a read or write: a Bulk::Offer follows the Segments. For a result: all of it has been copied into that offer.
inline constexpr uint8_t offered = 128;

enum class AccessError : uint8_t {
  none,
  no_such_key,
  out_of_bounds,
  no_access,
  wrong_auth_key,
  unmapped,
  split_operand
};

struct Header {
  Kind kind;
  uint8_t flags;
  uint8_t detail;  ///< In an Access, the number of Segments.
  uint8_t datatype;
  uint32_t count;  ///< A message's size, an atomic's operation, or as its Kind says.
};

struct Message {
  Header header;
  uint64_t tag;
  uint64_t data;
};
static_assert(sizeof(Message) == 24, "32 bytes of payload share a cache line with it and the ring's commit word");

struct RequestToSend {
  Message message;
  uint64_t id;
  uint64_t size;
};

struct Transfer {
  Header header;
  uint64_t id;
  uint64_t size;
};

struct Access {
  Header header;
  uint64_t data;
};

/// A range of a region. It is laid out as fi_rma_iov.
struct Segment {
  uint64_t address;
  uint64_t size;
  uint64_t key;
};
static_assert(sizeof(Access) + sizeof(Segment) == 40, "a 64-bit compare-and-swap is one cache line");

/// Spreads the bytes of a single Segment out, in blocks at equal distances. They are at most strided_bytes_max.
struct Stride {
  uint32_t block_bytes;
  uint32_t step_bytes;  ///< From the start of one block to the start of the next.
};

inline constexpr size_t strided_bytes_max = 1024;
inline constexpr size_t segments_max = 4;
inline constexpr size_t inject_bytes_max = 1024;
inline constexpr size_t atomic_bytes_max = 1024;
/// A read of up to this size is carried out the moment that it arrives.
inline constexpr size_t prompt_read_bytes_max = 2048;
/// Requests that one initiator may have waiting for an answer.
inline constexpr size_t requests_max = size_t{1} << 17;

/// The Header of a whole inject, as one word, which the compiler keeps in a register.
constexpr uint64_t inject_header(uint8_t flags, size_t size) {
  return std::bit_cast<uint64_t>(Header{.kind = Kind::message, .flags = injected}) |
         flags * std::bit_cast<uint64_t>(Header{.flags = 1}) | size * std::bit_cast<uint64_t>(Header{.count = 1});
}

inline bool is_message(link::Bytes frame) { return !frame.empty() && static_cast<Kind>(frame[0]) == Kind::message; }

/// Copies a field out of a frame that is known to be long enough.
template <typename T>
T load(link::Bytes frame, size_t offset) {
  T object;
  std::memcpy(&object, frame.data() + offset, sizeof object);
  return object;
}

/// Moves the front of a frame into `object`. The copy is what gets checked, since the peer can change the original.
template <typename T>
bool take(link::Bytes& frame, T& object) {
  if (frame.size() < sizeof object) [[unlikely]] {
    return false;
  }
  std::memcpy(&object, frame.data(), sizeof object);
  frame = frame.subspan(sizeof object);
  return true;
}

/// Writes `object` at the front of `room`, and returns the rest.
template <typename T>
link::Room put(link::Room room, const T& object) {
  std::memcpy(room.data(), &object, sizeof object);
  return room.subspan(sizeof object);
}

}  // namespace weft::core::wire
