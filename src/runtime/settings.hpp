#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/protocol/config.hpp"
#include "link/kernel/binding.hpp"
#include "link/options.hpp"

namespace weft::runtime {

/// What the FI_WEFT_* variables say.
struct Settings {
  link::Options link;
  std::optional<os::Duration> linger;
  size_t budget_bytes = size_t{64} << 20;
  std::vector<std::string> interfaces;
  link::kernel::PortRange ports;
  std::string key;
  bool null_context = true;
  bool dead_peer_errors = true;
  bool mpich_workaround = false;
  bool report = false;
  bool explain = false;

  /// What these mean for a context that shares its address with `count` - 1 others.
  core::Config context_config(size_t count, link::Bytes auth_key) const;
};

struct SettingDefinition {
  const char* name;  ///< In lower case, and without FI_WEFT_.
  const char* help;
  void (*apply)(Settings&, std::string_view);
};

std::span<const SettingDefinition> setting_definitions();
/// Reads the site's file and the environment as they are now. A wrong value throws, and leaves the settings before it
/// in place.
void read_settings(Settings& settings);

}  // namespace weft::runtime
