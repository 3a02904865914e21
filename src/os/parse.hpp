#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

/// Takes text apart, the same way in every locale.
namespace weft::os {

/// The decimal number that is the whole of `text`.
inline std::optional<int> to_number(std::string_view text) {
  int number = 0;
  const auto* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

/// Removes the text up to the first `separator`, and the separator, and returns that text.
inline std::string_view take_until(std::string_view& text, char separator) {
  const auto head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

/// Whether `item` is one of the pieces of `list`.
inline bool lists(std::string_view list, char separator, std::string_view item) {
  while (!list.empty()) {
    if (take_until(list, separator) == item) {
      return true;
    }
  }
  return false;
}

}  // namespace weft::os
