#include "runtime/setting_values.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "os/error.hpp"
#include "os/parse.hpp"
#include "os/quantity.hpp"

namespace weft::runtime {
namespace {

uint16_t parse_port(std::string_view text) {
  const int port = os::to_number(os::trim(text)).value_or(0);
  return port > 0 && port <= UINT16_MAX ? static_cast<uint16_t>(port) : 0;
}

}  // namespace

bool is_word(std::string_view text, std::string_view word) { return os::is_one_of(os::trim(text), {word}); }

bool parse_switch(std::string_view text) {
  const bool is_on = os::is_one_of(os::trim(text), {"1", "yes", "y", "on", "true"});
  if (!is_on && !os::is_one_of(os::trim(text), {"0", "no", "n", "off", "false"})) {
    throw os::Error(EINVAL, "is not a switch; use yes or no (also 1 or 0, on or off, true or false)");
  }
  return is_on;
}

size_t parse_size(std::string_view text) {
  const os::Quantity bytes = os::parse_bytes(text);
  if (!bytes.is_within(0, 0x1p40)) {
    throw os::Error(EINVAL, "is not a size of up to 1T; write it as 65536, 64K, 64MiB or 1.5G");
  }
  return static_cast<size_t>(bytes.value);
}

os::Duration parse_duration(std::string_view text) {
  constexpr double year_seconds = 365 * 24 * 3600;
  const os::Quantity seconds = os::parse_seconds(text);
  if (!seconds.is_within(0, year_seconds)) {
    throw os::Error(EINVAL,
                    "is not a time of up to a year; write seconds, as 30 or 2.5, or add a unit: 500ms, 30s, 2m, 1h");
  }
  return std::chrono::duration_cast<os::Duration>(std::chrono::duration<double>(seconds.value));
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

}  // namespace weft::runtime
