#include "cli/message.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdio>

namespace weft::cli {

std::string printable(std::string_view text) {
  std::string result;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (std::iscntrl(byte) != 0) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += character;
    }
  }
  return result;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char character) {
    return std::isalnum(static_cast<unsigned char>(character)) != 0 ||
           std::string_view("+,-./:@_").find(character) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) {
    return std::string(text);
  }
  std::string result = "'";
  for (const char character : text) {
    result += character == '\'' ? std::string_view("'\\''") : std::string_view(&character, 1);
  }
  return result + "'";
}

void say(std::string_view sentence) { std::fputs(("weft: " + printable(sentence) + "\n").c_str(), stderr); }

}  // namespace weft::cli
