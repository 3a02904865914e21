#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace weft::link {

using Bytes = std::span<const std::byte>;
using Room = std::span<std::byte>;

template <typename T>
Bytes bytes_of(const T& object) {
  return std::as_bytes(std::span(&object, 1));
}

template <typename T>
Room room_of(T& object) {
  return std::as_writable_bytes(std::span(&object, 1));
}

/// As C libraries take them.
inline const uint8_t* octets(Bytes bytes) { return reinterpret_cast<const uint8_t*>(bytes.data()); }
inline uint8_t* octets(Room room) { return reinterpret_cast<uint8_t*>(room.data()); }

/// memcpy, but a word is stored once and without a call. The library's stores overlap, so a flag that its watcher has
/// seen and cleared could be set again.
inline void copy_bytes(std::byte* to, const std::byte* from, size_t size) {
  if (size == 8) [[likely]] {
    std::memcpy(to, from, 8);
  } else if (size == 4) {
    std::memcpy(to, from, 4);
  } else if (size == 2) {
    std::memcpy(to, from, 2);
  } else if (size != 0) {
    std::memcpy(to, from, size);
  }
}

inline constexpr size_t short_bytes_max = 32;

/// Copies up to short_bytes_max without a call. Some may be stored twice.
[[gnu::always_inline]] inline void copy_short(std::byte* to, const std::byte* from, size_t size) {
  const auto copy_ends = [&](size_t width) {
    std::memcpy(to, from, width);
    std::memcpy(to + size - width, from + size - width, width);
  };
  if (size - 8 <= 8) [[likely]] {
    copy_ends(8);
  } else if (size > 16) {
    copy_ends(16);
  } else if (size >= 4) {
    copy_ends(4);
  } else if (size != 0) {
    to[size / 2] = from[size / 2];
    copy_ends(1);
  }
}

/// A user's scatter-gather list, seen as one run of bytes.
class Buffers {
 public:
  static constexpr size_t parts_max = 4;

  void assign(std::span<const iovec> parts) {
    if (parts.size() == 1) [[likely]] {
      parts_[0] = {parts[0].iov_base, parts[0].iov_len};
      size_ = parts_[0].iov_len;
      count_ = size_ != 0 ? 1 : 0;
      return;
    }
    clear();
    for (const iovec& part : parts) {
      append(part.iov_base, part.iov_len);
    }
  }
  void append(void* start, size_t size) {
    if (size != 0) {
      parts_[count_++] = {start, size};
      size_ += size;
    }
  }
  void clear() { count_ = size_ = 0; }

  size_t size() const { return size_; }
  std::span<const iovec> parts() const { return {parts_.data(), count_}; }

  /// The same as at(0).
  Room front() const {
    return count_ != 0 ? Room(static_cast<std::byte*>(parts_[0].iov_base), parts_[0].iov_len) : Room();
  }
  /// The contiguous bytes from `offset` on; empty past the end.
  Room at(size_t offset) const {
    for (const iovec& part : parts()) {
      if (offset < part.iov_len) {
        // By way of an integer, because a region may start at the null address.
        return {reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(part.iov_base) + offset),
                part.iov_len - offset};
      }
      offset -= part.iov_len;
    }
    return {};
  }

  Buffers slice(size_t offset, size_t size) const {
    Buffers result;
    for (Room run; result.size_ < size && !(run = at(offset + result.size_)).empty();) {
      result.append(run.data(), std::min(run.size(), size - result.size_));
    }
    return result;
  }

  /// Fills `to` from `offset` on.
  void gather(size_t offset, Room to) const {
    for (Room run; !to.empty() && !(run = at(offset)).empty();) {
      const size_t size = std::min(run.size(), to.size());
      copy_bytes(to.data(), run.data(), size);
      offset += size;
      to = to.subspan(size);
    }
  }

  /// Stores as much of `from` as fits.
  void scatter(Bytes from) const {
    for (const iovec& part : parts()) {
      const size_t size = std::min(part.iov_len, from.size());
      copy_bytes(static_cast<std::byte*>(part.iov_base), from.data(), size);
      from = from.subspan(size);
    }
  }

 private:
  size_t count_ = 0;
  size_t size_ = 0;
  std::array<iovec, parts_max> parts_;
};

}  // namespace weft::link
