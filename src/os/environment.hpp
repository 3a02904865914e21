#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "os/parse.hpp"

namespace weft::os {

/// Empty if the variable is not set.
inline std::string from_environment(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

inline std::optional<int> number_from_environment(const std::string& name) { return to_number(from_environment(name)); }

}  // namespace weft::os
