#include "cli/bench/veth.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>

#include "cli/bench/network_tools.hpp"
#include "cli/child.hpp"
#include "cli/system_call.hpp"

namespace weft::cli::bench {
namespace {

int open_namespace(const std::string& path) {
  return static_cast<int>(checked(::open(path.c_str(), O_RDONLY | O_CLOEXEC), path));
}

/// Each link is a subnet of its own.
std::string address_of(Node node, size_t link) { return fmt::format("10.78.{}.{}", link, static_cast<int>(node) + 1); }

void bring_up(Node node, const Network& network) {
  std::string commands = "link set lo up";
  for (size_t link = 0; link < network.links; ++link) {
    commands += fmt::format("\naddress add {0}/24 dev eth{1}\nlink set eth{1} up", address_of(node, link), link);
  }
  run_ip(commands);
  shape(network);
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
std::string build_nodes(const Network& network) {
  if (::geteuid() != 0) {
    become_root_of_user_namespace();
  }
  std::array<int, 2> nodes{};
  for (auto& node : nodes) {
    checked(::unshare(CLONE_NEWNET), "cannot make a network namespace");
    node = open_namespace("/proc/self/ns/net");
  }
  for (size_t link = 0; link < network.links; ++link) {
    run_ip(fmt::format("link add name eth{0} type veth peer name eth{0} netns /proc/{1}/fd/{2}", link, ::getpid(),
                       nodes[0]));
  }
  bring_up(Node::far, network);
  checked(::setns(nodes[0], CLONE_NEWNET), "setns");
  bring_up(Node::near, network);
  return pack(nodes);
}

/// Inside its own user namespace a process could read any other's memory, whatever the machine's policy on that.
void drop_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  checked(::syscall(SYS_capset, &header, none.data()), "capset");
}

}  // namespace

VethPair::VethPair(const Network& network) {
  // A child does it, since a process cannot return from a user namespace.
  Errand builder([&] { return build_nodes(network); });
  const auto numbers = unpack<std::array<int, 2>>(builder.answer());
  const auto hold = [&](const std::string& entry) {
    return os::Descriptor(open_namespace(fmt::format("/proc/{}/{}", builder.pid(), entry)));
  };
  nodes_ = {hold(fmt::format("fd/{}", numbers[0])), hold(fmt::format("fd/{}", numbers[1]))};
  if (::geteuid() != 0) {
    user_namespace_ = hold("ns/user");
  }
}

std::string VethPair::enter(Node node) const {
  if (user_namespace_) {
    checked(::setns(user_namespace_.get(), CLONE_NEWUSER), "cannot enter the user namespace");
  }
  checked(::setns(nodes_.at(static_cast<size_t>(node)).get(), CLONE_NEWNET), "cannot enter the network namespace");
  if (user_namespace_) {
    drop_capabilities();
  }
  return address_of(node, 0);
}

}  // namespace weft::cli::bench
