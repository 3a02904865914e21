#include "runtime/setting_values.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "os/descriptor.hpp"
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
  if (is_word(text, "any")) {
    return {};
  }
  const size_t dash = text.find_first_of("-:");
  const link::kernel::PortRange range{parse_port(text.substr(0, dash)),
                                      parse_port(dash == std::string_view::npos ? text : text.substr(dash + 1))};
  if (range.first == 0 || range.last < range.first) {
    throw os::Error(EINVAL,
                    "is not a range of ports from 1 to 65535; write it as 20000-20100, the lower port first, or any");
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

std::vector<std::string> parse_interfaces(std::string_view text) {
  return is_word(text, "all") ? std::vector<std::string>() : parse_list(text);
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  return text.substr(text.starts_with(mark) ? mark.size() : 0);
}

std::string parse_key(std::string_view text) {
  text = os::trim(without_byte_order_mark(text));
  if (text.empty()) {
    throw os::Error(EINVAL, "holds no key; make one with: head -c 32 /dev/urandom | base64");
  }
  return std::string(text);
}

std::string read_text_file(const std::string& path) {
  constexpr size_t bytes_max = size_t{64} << 10;
  const os::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) {
    throw os::Error(EINVAL, "cannot be read: ", os::describe_errno(errno));
  }
  // A pipe would give its text only to the first of several readers.
  if (!S_ISREG(status.st_mode) || static_cast<size_t>(status.st_size) > bytes_max) {
    throw os::Error(EINVAL, "is not a regular file of up to 64 KiB");
  }
  std::string text(bytes_max, '\0');
  const ssize_t size = read(file.get(), text.data(), text.size());
  if (size < 0) {
    throw os::Error(EINVAL, "cannot be read: ", os::describe_errno(errno));
  }
  text.resize(static_cast<size_t>(size));
  if (text.starts_with("\xff\xfe") && text.find('\0') == 3) {
    throw os::Error(EINVAL, "is saved as UTF-16; save it as UTF-8");
  }
  return text;
}

std::string read_key_file(std::string_view path, std::string_view given) {
  std::string key = parse_key(read_text_file(std::string(os::trim(path))));
  if (!given.empty() && given != key) {
    throw os::Error(EINVAL, "holds another key than FI_WEFT_KEY; unset one of the two");
  }
  return key;
}

}  // namespace weft::runtime
