#pragma once

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <optional>
#include <string_view>

/// Takes text apart, the same way in every locale.
namespace weft::os {

/// Without the blanks at either end.
inline std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n\v\f";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// `text` may be in any case. The words are in lower case.
inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
    return std::equal(text.begin(), text.end(), word.begin(), word.end(), [](char typed, char letter) {
      return (typed >= 'A' && typed <= 'Z' ? typed - 'A' + 'a' : typed) == letter;
    });
  });
}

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
