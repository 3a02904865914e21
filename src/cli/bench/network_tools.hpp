#pragma once

// The system's commands that set up a network. Each call takes one command a line, with no single quote in it, and
// throws with the tool's complaint or the package that it needs.

#include <string>

namespace weft::cli::bench {

void run_ip(const std::string& commands);
void run_tc(const std::string& commands);
void run_nft(const std::string& commands);

}  // namespace weft::cli::bench
