#pragma once

#include <optional>
#include <string>
#include <vector>

#include "link/kernel/binding.hpp"
#include "link/options.hpp"

namespace weft::ofi {

/// What the FI_WEFT_* variables say.
struct Settings {
  link::Options link;
  std::optional<os::Duration> linger;
  size_t budget_bytes = size_t{64} << 20;
  std::vector<std::string> interfaces;
  link::kernel::PortRange ports;
  std::string key;
  bool null_context = true;
  bool report = false;
  bool explain = false;
};

/// Tells libfabric of the settings, so that `fi_info -e` lists them.
void define_settings();
/// Reads the environment as it is now. A wrong value throws, and leaves the settings before it in place.
void read_settings(Settings& settings);

}  // namespace weft::ofi
