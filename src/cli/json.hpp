#pragma once

#include <string>

namespace weft::cli {

/// What --json prints. It is ASCII, so that it cannot command a terminal, and takes names that are not UTF-8.
template <typename Json>
std::string json_text(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace weft::cli
