#include "support/bytes.hpp"

#include <algorithm>
#include <cstring>
#include <random>
#include <string>

namespace weft::test {

Bytes pattern(size_t size, uint64_t seed) {
  // Knuth's MMIX generator, which unlike the Mersenne twister costs nothing to seed.
  std::linear_congruential_engine<uint64_t, 6364136223846793005U, 1442695040888963407U, 0> random(seed);
  Bytes bytes(size + sizeof(uint64_t));
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word = random();
    word ^= word >> 32;
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  bytes.resize(size);
  return bytes;
}

::testing::AssertionResult same_bytes(std::span<const uint8_t> actual, std::span<const uint8_t> expected) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << actual.size() << " bytes instead of " << expected.size();
  }
  if (std::equal(actual.begin(), actual.end(), expected.begin())) {
    return ::testing::AssertionSuccess();
  }
  const auto [found, wanted] = std::mismatch(actual.begin(), actual.end(), expected.begin());
  return ::testing::AssertionFailure() << "byte " << found - actual.begin() << " of " << actual.size() << " is "
                                       << int{*found} << " instead of " << int{*wanted};
}

::testing::AssertionResult mentions(std::string_view text, std::string_view part) {
  const bool found = strcasestr(std::string(text).c_str(), std::string(part).c_str()) != nullptr;
  return ::testing::AssertionResult(found) << '"' << text << (found ? "\" mentions \"" : "\" lacks \"") << part << '"';
}

}  // namespace weft::test
