#include "cli/message.hpp"

#include <fmt/core.h>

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

void say(std::string_view sentence) { std::fputs(("weft: " + printable(sentence) + "\n").c_str(), stderr); }

}  // namespace weft::cli
