#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace weft::sim {

/// Every choice of a run. The standard distributions are avoided, so that a seed means the same with any library.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t next() { return engine_(); }
  size_t below(size_t bound) { return engine_() % bound; }
  size_t between(size_t least, size_t most) { return least + below(most - least + 1); }
  /// Never, for odds of 0.
  bool one_in(size_t odds) { return odds != 0 && below(odds) == 0; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace weft::sim
