#include "cli/bench/veth.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "cli/child.hpp"
#include "cli/system_call.hpp"

namespace weft::cli::bench {
namespace {

constexpr std::array addresses{"10.78.0.1", "10.78.0.2"};

int open_namespace(const std::string& path) {
  return static_cast<int>(checked(::open(path.c_str(), O_RDONLY | O_CLOEXEC), path));
}

void run_ip(const std::string& commands) {
  const auto line = fmt::format("echo '{}' | PATH=$PATH:/usr/sbin:/sbin ip -batch - 2>&1", commands);
  FILE* const output = ::popen(line.c_str(), "r");
  checked(output == nullptr ? -1 : 0, "cannot run ip");
  std::array<char, 256> complaint{};
  const std::string_view said(complaint.data(), std::fread(complaint.data(), 1, complaint.size(), output));
  if (::pclose(output) != 0) {
    throw std::runtime_error(fmt::format("ip failed: {}", said.substr(0, said.find('\n'))));
  }
}

void bring_up(Node node) {
  run_ip(fmt::format("link set lo up\naddress add {}/24 dev eth0\nlink set eth0 up",
                     addresses.at(static_cast<size_t>(node))));
}

void become_root_of_user_namespace() {
  const auto user = ::geteuid();
  const auto group = ::getegid();
  checked(::unshare(CLONE_NEWUSER), "cannot make a user namespace");
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << fmt::format("0 {} 1", user);
  std::ofstream("/proc/self/gid_map") << fmt::format("0 {} 1", group);
}

/// Returns the numbers of descriptors for both nodes, which it leaves open.
std::string build_nodes() {
  if (::geteuid() != 0) {
    become_root_of_user_namespace();
  }
  std::array<int, 2> nodes{};
  for (auto& node : nodes) {
    checked(::unshare(CLONE_NEWNET), "cannot make a network namespace");
    node = open_namespace("/proc/self/ns/net");
  }
  run_ip(fmt::format("link add name eth0 type veth peer name eth0 netns /proc/{}/fd/{}", ::getpid(), nodes[0]));
  bring_up(Node::far);
  checked(::setns(nodes[0], CLONE_NEWNET), "setns");
  bring_up(Node::near);
  return pack(nodes);
}

/// Inside its own user namespace a process could read any other's memory, whatever the machine's policy on that.
void drop_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  checked(::syscall(SYS_capset, &header, none.data()), "capset");
}

}  // namespace

VethPair::VethPair() {
  // A child does it, since a process cannot return from a user namespace.
  Errand builder(build_nodes);
  const auto numbers = unpack<std::array<int, 2>>(builder.answer());
  const auto hold = [&](const std::string& entry) {
    return os::Descriptor(open_namespace(fmt::format("/proc/{}/{}", builder.pid(), entry)));
  };
  nodes_ = {hold(fmt::format("fd/{}", numbers[0])), hold(fmt::format("fd/{}", numbers[1]))};
  if (::geteuid() != 0) {
    user_namespace_ = hold("ns/user");
  }
}

const char* VethPair::enter(Node node) const {
  if (user_namespace_) {
    checked(::setns(user_namespace_.get(), CLONE_NEWUSER), "cannot enter the user namespace");
  }
  checked(::setns(nodes_.at(static_cast<size_t>(node)).get(), CLONE_NEWNET), "cannot enter the network namespace");
  if (user_namespace_) {
    drop_capabilities();
  }
  return addresses.at(static_cast<size_t>(node));
}

}  // namespace weft::cli::bench
