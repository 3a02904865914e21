#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// The machine's settings: etc/weft.conf under weft's prefix, or else /etc/weft.conf. The environment outranks them.
namespace weft::runtime {

struct GivenSetting {
  std::string name;  ///< In upper case, with FI_WEFT_.
  std::string value;
  std::string place;  ///< "FILE line N", or empty for the environment.
};

/// The lines of the file, in order. Throws os::Error if it cannot be read, or if a line is no setting.
std::vector<GivenSetting> read_site_file();
std::vector<GivenSetting> parse_site_file(std::string_view text, const std::string& path);

/// The value that counts for a variable, among the environment and those lines. An empty one counts as unset.
std::optional<GivenSetting> find_setting(const std::string& name, const std::vector<GivenSetting>& lines);
/// The same for a tool, which leaves it to the provider to refuse a wrong file. Empty if there is none.
std::string setting_value(const std::string& name);

/// "FI_WEFT_IFACE" for "iface" or "fi_weft_iface".
std::string variable_for(std::string_view name);

}  // namespace weft::runtime
