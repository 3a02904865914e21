#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <span>

namespace weft::fuzz {

inline void require(bool holds) {
  if (!holds) {
    std::abort();
  }
}

/// An object whose bytes come from the input, and are zero where that has run out.
template <typename T>
T consume(FuzzedDataProvider& input) {
  T object{};
  input.ConsumeData(&object, sizeof object);
  return object;
}

}  // namespace weft::fuzz
