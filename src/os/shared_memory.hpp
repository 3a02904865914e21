#pragma once

#include <cstddef>

#include "os/descriptor.hpp"

namespace weft::os {

/// Makes nameless memory that nobody can shrink, so that touching it never raises SIGBUS.
Descriptor create_memory(const char* label, size_t bytes);

/// Memory mapped for sharing. A forked child does not inherit it.
class Mapping {
 public:
  Mapping() = default;
  /// Maps nameless memory, which may come from a peer: it must be sealed and have exactly this size.
  Mapping(const Descriptor& memory, size_t bytes);
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  friend class NamedMemory;
  void map(int fd, size_t bytes);

  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace weft::os
