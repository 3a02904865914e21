#include "cli/bench/network_tools.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>
#include <stdexcept>

#include "cli/system_call.hpp"

namespace weft::cli::bench {
namespace {

void run_tool(const char* tool, const char* option, const char* package, const std::string& commands) {
  const auto line = fmt::format("echo '{}' | PATH=$PATH:/usr/sbin:/sbin {} {} - 2>&1", commands, tool, option);
  FILE* const output = ::popen(line.c_str(), "r");
  checked(output == nullptr ? -1 : 0, fmt::format("cannot run {}", tool));
  std::array<char, 256> complaint{};
  const std::string_view said(complaint.data(), std::fread(complaint.data(), 1, complaint.size(), output));
  const int status = ::pclose(output);
  // The shell's statuses for a command that it cannot run or find.
  if (WIFEXITED(status) && (WEXITSTATUS(status) == 126 || WEXITSTATUS(status) == 127)) {
    throw std::runtime_error(fmt::format("there is no {} to run; install the package {}", tool, package));
  }
  if (status != 0) {
    throw std::runtime_error(fmt::format("{} failed: {}", tool, said.substr(0, said.find('\n'))));
  }
}

}  // namespace

void run_ip(const std::string& commands) { run_tool("ip", "-batch", "iproute2", commands); }
void run_tc(const std::string& commands) { run_tool("tc", "-batch", "iproute2", commands); }
void run_nft(const std::string& commands) { run_tool("nft", "-f", "nftables", commands); }

}  // namespace weft::cli::bench
