#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "link/kernel/binding.hpp"
#include "os/clock.hpp"

/// Values as people type them: any case, and blanks around the parts. Each call throws os::Error, with words that go
/// after the setting's name and say what would do.
namespace weft::runtime {

/// `word` is in lower case. This one does not throw.
bool is_word(std::string_view text, std::string_view word);
bool parse_switch(std::string_view text);
/// As os::parse_bytes, up to 1 TiB.
size_t parse_size(std::string_view text);
/// As os::parse_seconds, up to a year.
os::Duration parse_duration(std::string_view text);
/// "any" gives the range that lets the kernel choose.
link::kernel::PortRange parse_port_range(std::string_view text);
/// Words between commas or blanks.
std::vector<std::string> parse_list(std::string_view text);
/// As parse_list, but empty for "all".
std::vector<std::string> parse_interfaces(std::string_view text);
std::string_view without_byte_order_mark(std::string_view text);
/// A regular file of up to 64 KiB.
std::string read_text_file(const std::string& path);
/// Leaves out the blanks around it. No error shows the key.
std::string parse_key(std::string_view text);
/// The key in a file, as an editor or a Kubernetes secret saves it. Unless `given` is empty, the two must be the same.
std::string read_key_file(std::string_view path, std::string_view given);

}  // namespace weft::runtime
