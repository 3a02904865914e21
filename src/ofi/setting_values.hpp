#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "link/kernel/binding.hpp"
#include "os/clock.hpp"

/// Values as people type them: any case, and blanks around the parts. Each call throws os::Error, with words that go
/// after the setting's name and say what would do.
namespace weft::ofi {

/// `word` is in lower case. This one does not throw.
bool is_word(std::string_view text, std::string_view word);
bool parse_switch(std::string_view text);
/// 65536, 64K, 64KB, 64KiB or 1.5G. Every unit is a power of 1024.
size_t parse_size(std::string_view text);
/// Seconds, unless followed by ms, s, m or h.
os::Duration parse_duration(std::string_view text);
link::kernel::PortRange parse_port_range(std::string_view text);
/// Words between commas or blanks.
std::vector<std::string> parse_list(std::string_view text);

}  // namespace weft::ofi
