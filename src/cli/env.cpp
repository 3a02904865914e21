#include "cli/env.hpp"

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace weft::cli::env {
namespace {

std::string shell_quoted(std::string_view text) {
  std::string result = "'";
  for (const char character : text) {
    result += character == '\'' ? std::string("'\\''") : std::string(1, character);
  }
  return result + "'";
}

}  // namespace

int run(const Options& options) {
  for (const auto& settings : {libfabric_settings(options.selection), runtime_settings(options.selection)}) {
    for (const auto& setting : settings) {
      fmt::print("export {}={}\n", setting.name, shell_quoted(setting.value));
    }
  }
  warn_if_ruled_out(options.selection);
  return 0;
}

}  // namespace weft::cli::env
