#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

namespace weft::cli::bench {

inline constexpr size_t cache_line_bytes = 64;

/// Room for `count` messages, each on cache lines of its own, in private pages that have been touched.
class Slots {
 public:
  Slots(size_t size, size_t count);

  std::byte* operator[](size_t index) const { return memory_.get() + index * stride_; }
  std::span<std::byte> all() const { return {memory_.get(), memory_.get_deleter().length}; }

 private:
  struct Unmap {
    size_t length;
    void operator()(std::byte* memory) const;
  };

  size_t stride_;
  std::unique_ptr<std::byte, Unmap> memory_;
};

/// The contents of messages of one size. Every word depends on its offset and on the message's number, so that a
/// stale, misplaced or partly written message shows. Timed loops write and check only the first word, the stamp.
class Payload {
 public:
  explicit Payload(size_t size) : size_(size) { std::memset(&stamp_mask_, 0xff, std::min(size, sizeof stamp_mask_)); }

  size_t size() const { return size_; }

  void write(std::byte* slot, uint64_t number, bool whole) const {
    const uint64_t stamp = word(number, 0);
    std::memcpy(slot, &stamp, sizeof stamp);
    if (whole) {
      fill(slot, number);
    }
  }

  /// Throws a Failure unless the slot holds that message.
  void check(const std::byte* slot, uint64_t number, bool whole) const {
    uint64_t stamp = 0;
    std::memcpy(&stamp, slot, sizeof stamp);
    if (whole || ((stamp ^ word(number, 0)) & stamp_mask_) != 0) {
      verify(slot, number);
    }
  }

 private:
  static uint64_t word(uint64_t number, size_t offset) { return (number + 1) * 0x9e3779b97f4a7c15 + offset; }
  void fill(std::byte* slot, uint64_t number) const;
  void verify(const std::byte* slot, uint64_t number) const;

  size_t size_;
  uint64_t stamp_mask_ = 0;
};

}  // namespace weft::cli::bench
