#include "ofi/setting_values.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <initializer_list>
#include <optional>

#include "os/error.hpp"

namespace weft::ofi {
namespace {

constexpr std::string_view blanks = " \t\r\n";

struct Unit {
  std::initializer_list<std::string_view> names;
  double factor;
};

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
    return std::equal(text.begin(), text.end(), word.begin(), word.end(), [](char typed, char letter) {
      return (typed >= 'A' && typed <= 'Z' ? typed - 'A' + 'a' : typed) == letter;
    });
  });
}

std::optional<double> parse_quantity(std::string_view text, std::initializer_list<Unit> units, double most) {
  text = trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  for (const Unit& unit : units) {
    if (error == std::errc() && is_one_of(trim(text.substr(static_cast<size_t>(end - text.data()))), unit.names) &&
        number >= 0 && number * unit.factor <= most) {
      return number * unit.factor;
    }
  }
  return std::nullopt;
}

uint16_t parse_port(std::string_view text) {
  text = trim(text);
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), port);
  return error == std::errc() && end == text.data() + text.size() ? port : 0;
}

}  // namespace

bool is_word(std::string_view text, std::string_view word) { return is_one_of(trim(text), {word}); }

bool parse_switch(std::string_view text) {
  const bool is_on = is_one_of(trim(text), {"1", "yes", "y", "on", "true"});
  if (!is_on && !is_one_of(trim(text), {"0", "no", "n", "off", "false"})) {
    throw os::Error(EINVAL, "is not a switch; use yes or no (also 1 or 0, on or off, true or false)");
  }
  return is_on;
}

size_t parse_size(std::string_view text) {
  const auto bytes = parse_quantity(text,
                                    {{{"", "b"}, 1},
                                     {{"k", "kb", "ki", "kib"}, 0x1p10},
                                     {{"m", "mb", "mi", "mib"}, 0x1p20},
                                     {{"g", "gb", "gi", "gib"}, 0x1p30},
                                     {{"t", "tb", "ti", "tib"}, 0x1p40}},
                                    0x1p40);
  if (!bytes) {
    throw os::Error(EINVAL, "is not a size of up to 1T; write it as 65536, 64K, 64MiB or 1.5G");
  }
  return static_cast<size_t>(*bytes);
}

os::Duration parse_duration(std::string_view text) {
  constexpr double year_seconds = 365 * 24 * 3600;
  const auto seconds = parse_quantity(
      text, {{{"", "s", "sec", "second", "seconds"}, 1}, {{"ms"}, 1e-3}, {{"m", "min"}, 60}, {{"h"}, 3600}},
      year_seconds);
  if (!seconds) {
    throw os::Error(EINVAL,
                    "is not a time of up to a year; write seconds, as 30 or 2.5, or add a unit: 500ms, 30s, 2m, 1h");
  }
  return std::chrono::duration_cast<os::Duration>(std::chrono::duration<double>(*seconds));
}

link::kernel::PortRange parse_port_range(std::string_view text) {
  const size_t dash = text.find_first_of("-:");
  const link::kernel::PortRange range{parse_port(text.substr(0, dash)),
                                      parse_port(dash == std::string_view::npos ? text : text.substr(dash + 1))};
  if (range.first == 0 || range.last < range.first) {
    throw os::Error(EINVAL, "is not a range of ports from 1 to 65535; write it as 20000-20100, the lower port first");
  }
  return range;
}

std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> words;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(", \t\r\n"), text.size());
    if (end != 0) {
      words.emplace_back(text.substr(0, end));
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

}  // namespace weft::ofi
