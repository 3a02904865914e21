#pragma once

#include <cstddef>
#include <utility>

#include "sim/random.hpp"

/// A program that links heap.cpp has its allocations counted, and can have them fail.
namespace weft::sim {

struct Shortage {
  Random& random;
  size_t odds = 0;  ///< One allocation in this many fails; none for 0.
  size_t failures = 0;
};

/// While it lives, allocations are subject to this shortage, or to none.
class HeapScope {
 public:
  explicit HeapScope(Shortage* shortage) : outer_(std::exchange(current, shortage)) {}
  HeapScope(const HeapScope&) = delete;
  ~HeapScope() { current = outer_; }

  static inline Shortage* current = nullptr;

 private:
  Shortage* outer_;
};

size_t live_allocations();

}  // namespace weft::sim
