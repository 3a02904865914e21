#include "cli/variables.hpp"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "os/environment.hpp"
#include "os/parse.hpp"
#include "runtime/site_file.hpp"

namespace weft::cli {

using ompi::hook::record_variable;

void apply_settings(const std::vector<Setting>& settings) {
  for (const auto& setting : settings) {
    if (setting.value.empty()) {
      unsetenv(setting.name.c_str());
    } else {
      setenv(setting.name.c_str(), setting.value.c_str(), 1);
    }
  }
}

bool is_users_own(const std::string& name) {
  return !users_value(name).empty() || (os::from_environment(name).empty() && !runtime::setting_value(name).empty());
}

std::vector<Setting> without_users_own(std::vector<Setting> settings) {
  std::erase_if(settings, [](const Setting& setting) { return is_users_own(setting.name); });
  return settings;
}

std::vector<Setting> as_revocable(std::vector<Setting> settings) {
  std::string record;
  for (const auto& setting : settings) {
    record.append(record.empty() ? "" : ":").append(setting.name).append("=").append(setting.value);
  }
  const auto earlier = os::from_environment(record_variable);
  for (std::string_view rest = earlier; !rest.empty();) {
    auto entry = os::take_until(rest, ':');
    const std::string name(os::take_until(entry, '='));
    const bool is_set_again =
        std::any_of(settings.begin(), settings.end(), [&](const Setting& setting) { return setting.name == name; });
    if (!is_set_again && !entry.empty() && os::from_environment(name) == entry) {
      settings.push_back({name, ""});
    }
  }
  if (!record.empty() || !earlier.empty()) {
    settings.push_back({record_variable, record});
  }
  return settings;
}

bool admits(std::string_view filter, std::string_view name) {
  std::string list(filter);
  std::transform(list.begin(), list.end(), list.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return list.empty() || (list.starts_with('^') ? !os::lists(list.substr(1), ',', name) : os::lists(list, ',', name));
}

}  // namespace weft::cli
