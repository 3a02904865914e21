#pragma once

#include <cstdint>
#include <mutex>
#include <utility>

#include "os/recursive_mutex.hpp"

namespace weft::os {

/// Guards what is process-wide and rarely touched. It is held across fork(), so a child finds all of that whole.
RecursiveMutex& process_mutex();

/// Owns one file descriptor. All of them are in one registry, so that a forked child can close the lot.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes over `fd`. A negative one gives an empty descriptor and leaves errno as it is.
  explicit Descriptor(int fd);
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)), generation_(other.generation_) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { close(); }

  /// Runs `call`, which returns a new descriptor or -1, so that no fork can fall between it and the registration.
  template <typename Call>
  static Descriptor open(Call call) {
    const std::lock_guard lock(process_mutex());
    return Descriptor(call());
  }

  /// The number, or -1 if this is empty or was closed by close_inherited().
  int get() const { return generation_ == current_generation_ ? fd_ : -1; }
  explicit operator bool() const { return get() >= 0; }
  void close();

  /// In a forked child: closes every registered descriptor, and empties the objects that own them.
  static void close_inherited();
  /// Changes with each close_inherited(), so an object can tell that it belongs to an ancestor of this process.
  static uint32_t generation() { return current_generation_; }

 private:
  static inline uint32_t current_generation_ = 0;
  int fd_ = -1;
  uint32_t generation_ = 0;
};

}  // namespace weft::os
