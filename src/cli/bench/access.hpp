#pragma once

#include <string>

#include "cli/channel.hpp"

/// How a listener makes sure that it works only for its own user. The key itself never crosses the network.
namespace weft::cli::bench {

/// From FI_WEFT_KEY or FI_WEFT_KEY_FILE, or else empty.
std::string key_from_environment();
/// Draws a key, and makes it this process's FI_WEFT_KEY.
std::string adopt_token();

/// The two sides of a challenge and its response. Each is true if the dialler has the listener's key.
bool demand_proof(Channel& dialler, const std::string& key);
bool give_proof(Channel& listener, const std::string& key);

}  // namespace weft::cli::bench
