#pragma once

#include <gtest/gtest.h>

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

}  // namespace weft::test
