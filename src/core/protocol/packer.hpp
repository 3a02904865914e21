#pragma once

#include "link/buffers.hpp"

namespace weft::core {

/// Stands in for the buffers of a message that has too many pieces to list, as with an MPI datatype. It works straight
/// on each frame, so the sender packs one while the receiver unpacks the last, and the message is never held whole.
///
/// The calls go through the message in order. They come under the worker's lock, also from the service thread.
class Packer {
 public:
  /// Fills `to` with the next bytes.
  virtual void pack(link::Room to) noexcept = 0;
  virtual void unpack(link::Bytes from) noexcept = 0;

 protected:
  ~Packer() = default;
};

}  // namespace weft::core
