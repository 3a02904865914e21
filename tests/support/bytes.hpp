#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace weft::test {

using Bytes = std::vector<uint8_t>;

inline constexpr size_t KiB = 1024;
inline constexpr size_t MiB = 1024 * KiB;

/// Bytes that depend on both seed and position, so that a shifted, doubled or foreign piece shows.
Bytes pattern(size_t size, uint64_t seed = 0);

/// For EXPECT_TRUE: on failure it names the first byte that differs, and does not print megabytes.
::testing::AssertionResult same_bytes(std::span<const uint8_t> actual, std::span<const uint8_t> expected);
/// For EXPECT_TRUE: whether `text` holds `part`, in either case.
::testing::AssertionResult mentions(std::string_view text, std::string_view part);

/// A distinct operation context for each number. It points at nothing, which a provider without FI_CONTEXT allows.
inline void* context(uintptr_t number) { return reinterpret_cast<void*>(number + 1); }

/// These read or write memory that a peer accesses at the same time, as a program does that polls its exposed memory.
/// That race is the application's own choice, so ThreadSanitizer does not see them.
template <typename Word>
[[gnu::no_sanitize_thread, gnu::noinline]] Word peek(const Word& word) {
  return static_cast<const volatile Word&>(word);
}
inline Bytes peek_all(std::span<const uint8_t> bytes) {
  Bytes copy(bytes.size());
  std::transform(bytes.begin(), bytes.end(), copy.begin(), peek<uint8_t>);
  return copy;
}
[[gnu::no_sanitize_thread, gnu::noinline]] inline void poke(uint8_t& byte, uint8_t value) {
  static_cast<volatile uint8_t&>(byte) = value;
}

}  // namespace weft::test
