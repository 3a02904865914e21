#pragma once

#include <sys/epoll.h>

#include <cstdint>
#include <span>

#include "os/clock.hpp"
#include "os/descriptor.hpp"

namespace weft::os {

class Epoll {
 public:
  Epoll();

  void add(int fd, uint32_t events, uint64_t key) const;
  [[nodiscard]] bool change(int fd, uint32_t events, uint64_t key) const;
  void remove(int fd) const;
  /// Fills `events` with what is ready now, and returns how many.
  size_t poll(std::span<epoll_event> events) const;
  /// Sleeps until something is ready or the time has come.
  void sleep_until(Time deadline) const;

  int get() const { return descriptor_.get(); }

 private:
  Descriptor descriptor_;
};

/// A descriptor that is readable from raise() until clear().
class Event {
 public:
  Event();

  void raise() const;
  void clear() const;

  int get() const { return descriptor_.get(); }

 private:
  Descriptor descriptor_;
};

}  // namespace weft::os
