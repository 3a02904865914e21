#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::link::tcp {

/// Comes before each frame on the wire.
struct Prefix {
  enum class Kind : uint8_t {
    frame = 1,
    acknowledgement,
    query,    ///< Acknowledge at once.
    goodbye,  ///< Farewell::closed.
    exit,     ///< Farewell::exited.
  };
  static constexpr size_t frame_bytes_max = (size_t{32} << 10) + 256;

  Kind kind;
  uint8_t padding_bytes;  ///< Between the frame and its body.
  uint16_t frame_bytes;
  uint32_t body_bytes;
  uint32_t received;  ///< The low bits of how many of the session's bytes the sender has received.
};
static_assert(sizeof(Prefix) == 12);

}  // namespace weft::link::tcp
