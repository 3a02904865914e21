#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstdint>
#include <string_view>

namespace weft::os {

/// A number to be written in hexadecimal.
struct Hex {
  uint64_t value;
};

/// One line of words and numbers. It never allocates, so it can say that memory has run out.
class Text {
 public:
  template <typename... Parts>
  explicit Text(const Parts&... parts) {
    (void)(*this << ... << parts);
  }

  /// Control characters become '?', because parts of a line come from users and peers.
  Text& operator<<(std::string_view part) {
    for (const char letter : part.substr(0, letters_.size() - 1 - size_)) {
      letters_[size_++] = static_cast<unsigned char>(letter) < ' ' || letter == '\x7f' ? '?' : letter;
    }
    return *this;
  }
  Text& operator<<(const Text& part) { return *this << part.view(); }
  Text& operator<<(Hex number) { return digits(number.value, 16); }
  template <std::integral Number>
  Text& operator<<(Number number) {
    return digits(number, 10);
  }

  std::string_view view() const { return {letters_.data(), size_}; }
  const char* c_str() const { return letters_.data(); }
  bool empty() const { return size_ == 0; }

 private:
  template <typename Number>
  Text& digits(Number number, int base) {
    std::array<char, 24> buffer{};
    const char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), number, base).ptr;
    return *this << std::string_view(buffer.data(), static_cast<size_t>(end - buffer.data()));
  }

  std::array<char, 512> letters_{};
  size_t size_ = 0;
};

}  // namespace weft::os
