#include "os/quantity.hpp"

#include <charconv>
#include <cmath>
#include <initializer_list>
#include <optional>

#include "os/parse.hpp"

namespace weft::os {
namespace {

struct Unit {
  std::initializer_list<std::string_view> names;
  double factor;
};

/// Removes a number from the start of `text`. This is not strtod, which follows the host process's locale.
std::optional<double> take_number(std::string_view& text) {
  const bool is_negative = text.starts_with('-');
  text.remove_prefix(is_negative || text.starts_with('+') ? 1 : 0);
  const bool is_hex = is_one_of(text.substr(0, 2), {"0x"}) && text.find_first_of("0123456789abcdefABCDEF.", 2) == 2;
  text.remove_prefix(is_hex ? 2 : 0);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number,
                                            is_hex ? std::chars_format::hex : std::chars_format::general);
  if (error != std::errc() || std::isnan(number) || text.starts_with('-')) {
    return std::nullopt;
  }
  text.remove_prefix(static_cast<size_t>(end - text.data()));
  return is_negative ? -number : number;
}

Quantity parse_quantity(std::string_view text, std::initializer_list<Unit> units) {
  text = trim(text);
  const auto number = take_number(text);
  if (!number) {
    return {.fault = Quantity::Fault::no_number};
  }
  for (const Unit& unit : units) {
    if (is_one_of(trim(text), unit.names)) {
      return {.value = *number * unit.factor, .factor = unit.factor};
    }
  }
  return {.fault = Quantity::Fault::unknown_unit};
}

}  // namespace

Quantity parse_bytes(std::string_view text) {
  return parse_quantity(text, {{{"", "b"}, 1},
                               {{"k", "kb", "ki", "kib"}, 0x1p10},
                               {{"m", "mb", "mi", "mib"}, 0x1p20},
                               {{"g", "gb", "gi", "gib"}, 0x1p30},
                               {{"t", "tb", "ti", "tib"}, 0x1p40},
                               {{"p", "pb", "pi", "pib"}, 0x1p50},
                               {{"e", "eb", "ei", "eib"}, 0x1p60}});
}

Quantity parse_seconds(std::string_view text) {
  return parse_quantity(
      text, {{{"", "s", "sec", "second", "seconds"}, 1}, {{"ms"}, 1e-3}, {{"m", "min"}, 60}, {{"h"}, 3600}});
}

}  // namespace weft::os
