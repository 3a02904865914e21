#pragma once

#include <cstring>
#include <memory>

#include "link/buffers.hpp"

namespace weft::sim {

/// An application's buffer, in two parts that lie in memory the wrong way round.
class Buffer {
 public:
  Buffer() = default;
  Buffer(size_t size, size_t first_bytes)
      : memory_(std::make_unique_for_overwrite<std::byte[]>(size)),
        parts_{{{memory_.get() + size - first_bytes, first_bytes}, {memory_.get(), size - first_bytes}}} {}

  std::span<const iovec> parts() const { return parts_; }
  size_t size() const { return parts_[0].iov_len + parts_[1].iov_len; }

  void fill(link::Bytes bytes) {
    for (const iovec& part : parts_) {
      std::memcpy(part.iov_base, bytes.data(), part.iov_len);
      bytes = bytes.subspan(part.iov_len);
    }
  }

  bool starts_with(link::Bytes bytes) const {
    for (const iovec& part : parts_) {
      const size_t size = std::min(part.iov_len, bytes.size());
      if (std::memcmp(part.iov_base, bytes.data(), size) != 0) {
        return false;
      }
      bytes = bytes.subspan(size);
    }
    return bytes.empty();
  }

  /// Overwrites the bytes and frees them, so that a provider which still reads them is found out.
  void spoil() {
    if (memory_) {
      explicit_bzero(memory_.get(), size());
      memory_.reset();
    }
  }
  void release() { memory_.reset(); }

 private:
  std::unique_ptr<std::byte[]> memory_;
  std::array<iovec, 2> parts_{};
};

}  // namespace weft::sim
