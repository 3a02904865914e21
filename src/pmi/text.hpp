#pragma once

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace weft::pmi {

/// The decimal number that is the whole of `text`.
inline std::optional<int> to_number(std::string_view text) {
  int number = 0;
  const auto* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

/// Empty if the variable is not set.
inline std::string from_environment(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

inline std::optional<int> number_from_environment(const std::string& name) { return to_number(from_environment(name)); }

/// Removes the text up to the first `separator`, and the separator, and returns that text.
inline std::string_view take_until(std::string_view& text, char separator) {
  const auto head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

inline bool lists(std::string_view list, char separator, std::string_view item) {
  while (!list.empty()) {
    if (take_until(list, separator) == item) {
      return true;
    }
  }
  return false;
}

}  // namespace weft::pmi
