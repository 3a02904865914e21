// Feeds arbitrary text to the parser of each kind of setting. It may refuse it, but only with os::Error and in
// printable words, and whatever it accepts must be within the stated limits and not depend on case or outer blanks.

#include <algorithm>
#include <cctype>
#include <optional>

#include "fuzz/target.hpp"
#include "os/error.hpp"
#include "runtime/setting_values.hpp"

namespace weft::fuzz {
namespace {

template <typename Parse, typename Holds>
void check(const std::string& text, Parse parse, Holds holds) {
  const auto attempt = [&](const std::string& typed) -> std::optional<decltype(parse(typed))> {
    try {
      return parse(typed);
    } catch (const os::Error& error) {
      const std::string_view words = error.what();
      require(!words.empty() && std::none_of(words.begin(), words.end(), [](uint8_t one) { return one < ' '; }));
      return std::nullopt;
    }
  };
  std::string shouted = " " + text + "\t";
  std::transform(shouted.begin(), shouted.end(), shouted.begin(), [](uint8_t one) { return std::toupper(one); });
  const auto value = attempt(text);
  require(value == attempt(shouted) && (!value || holds(*value)));
}

std::pair<uint16_t, uint16_t> parse_ports(std::string_view text) {
  const link::kernel::PortRange range = runtime::parse_port_range(text);
  return {range.first, range.last};
}

std::vector<os::Ip> parse_interfaces(std::string_view text) {
  static const std::vector<os::Interface> interfaces{{.name = "lo", .ip = os::Ip::loopback()},
                                                     {.name = "eth0", .ip = {false, {10, 0, 0, 1}}},
                                                     {.name = "eth0", .ip = {true, {0xfd, 0, 0, 1}}}};
  return link::kernel::choose_addresses(interfaces, runtime::parse_list(text));
}

}  // namespace
}  // namespace weft::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  using namespace std::chrono_literals;
  const std::string text(data, std::find(data, data + size, 0));  // As the environment would give it.
  fuzz::check(text, runtime::parse_switch, [&](bool /*value*/) { return !text.empty(); });
  fuzz::check(text, runtime::parse_size, [](size_t bytes) { return bytes <= size_t{1} << 40; });
  fuzz::check(text, runtime::parse_duration, [](os::Duration time) { return time >= 0s && time <= 365 * 24h; });
  fuzz::check(text, fuzz::parse_ports, [](auto ports) { return ports.first != 0 && ports.first <= ports.second; });
  fuzz::check(text, fuzz::parse_interfaces, [](const auto& ips) { return !ips.empty() && ips.size() <= 3; });
  return 0;
}
