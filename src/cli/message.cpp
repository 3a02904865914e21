#include "cli/message.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>

namespace weft::cli {
namespace {

/// The length of the control character that `text` starts with, or 0. Terminals obey U+0080 to U+009F as well.
size_t control_bytes(std::string_view text) {
  if (text >= "\xc2\x80" && text < "\xc2\xa0") {
    return 2;
  }
  return std::iscntrl(static_cast<unsigned char>(text.front())) != 0 ? 1 : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t control = control_bytes(text);
    for (const char byte : text.substr(0, control)) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    }
    if (control == 0) {
      result += text.front();
    }
    text.remove_prefix(std::max<size_t>(control, 1));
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

bool write_output(std::string_view text) {
  const bool is_written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  if (!is_written) {
    say(fmt::format("cannot write the output: {}", std::strerror(errno)));
  }
  return is_written;
}

void say(std::string_view sentence) { std::fputs(("weft: " + printable(sentence) + "\n").c_str(), stderr); }

}  // namespace weft::cli
