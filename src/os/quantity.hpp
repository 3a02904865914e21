#pragma once

#include <string_view>

/// Sizes and durations as people type them: a number and perhaps a unit, in any case and with blanks around either.
/// The number has any of C's notations, whatever the locale. The caller checks its range, and words the refusal.
namespace weft::os {

struct Quantity {
  enum class Fault { none, no_number, unknown_unit };

  /// May be negative or infinite, but is never NaN.
  double value = 0;
  Fault fault = Fault::none;
  /// What the unit multiplied the number by.
  double factor = 1;

  bool is_within(double least, double most) const { return fault == Fault::none && value >= least && value <= most; }
};

/// 65536, 64K, 64KB, 64KiB or 1.5G. Every unit is a power of 1024.
Quantity parse_bytes(std::string_view text);
/// Seconds, unless followed by ms, s, m or h.
Quantity parse_seconds(std::string_view text);

}  // namespace weft::os
