#include "os/interfaces.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <fstream>
#include <memory>
#include <set>

#include "os/descriptor.hpp"
#include "os/environment.hpp"
#include "os/error.hpp"

namespace weft::os {
namespace {

// Asks a socket rather than sysfs, which in a container often shows another namespace's devices.
void read_properties(const Descriptor& probe, Interface& interface) {
  ifreq request{};
  interface.name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (ioctl(probe.get(), SIOCGIFINDEX, &request) == 0) {
    interface.index = static_cast<uint32_t>(request.ifr_ifindex);
  }
  if (ioctl(probe.get(), SIOCGIFMTU, &request) == 0) {
    interface.mtu_bytes = request.ifr_mtu;
  }
  ethtool_cmd settings{.cmd = ETHTOOL_GSET};
  request.ifr_data = reinterpret_cast<char*>(&settings);
  if (ioctl(probe.get(), SIOCETHTOOL, &request) == 0 && ethtool_cmd_speed(&settings) != UINT32_MAX) {
    interface.megabits_per_second = ethtool_cmd_speed(&settings);
  }
}

// The table's first two columns are the interface and the destination. Without /proc there is no answer.
std::set<std::string> interfaces_with_default_route() {
  std::set<std::string> names;
  std::ifstream table("/proc/thread-self/net/route");
  for (std::string name, destination, rest; table >> name >> destination && std::getline(table, rest);) {
    if (destination == "00000000") {
      names.insert(name);
    }
  }
  return names;
}

// Connecting a datagram socket sends nothing, and has the kernel choose the address to send from.
std::optional<Ip> address_towards_launcher(const Descriptor& probe) {
  const std::string slurm = from_environment("SLURM_LAUNCH_NODE_IPADDR");
  const std::string text = slurm.empty() ? from_environment("SSH_CONNECTION") : slurm;
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(1)};
  socklen_t size = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  const bool is_routed = inet_pton(AF_INET, text.substr(0, text.find(' ')).c_str(), &address.sin_addr) == 1 &&
                         connect(probe.get(), generic, size) == 0 && getsockname(probe.get(), generic, &size) == 0;
  return is_routed ? std::optional(SocketAddress::from(generic, size)->ip) : std::nullopt;
}

}  // namespace

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    throw_errno("list the network interfaces");
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  const auto probe = Descriptor::open([] { return socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0); });

  const std::set<std::string> routed = interfaces_with_default_route();
  const std::optional<Ip> towards_launcher = address_towards_launcher(probe);
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) {
      continue;
    }
    if (const auto address = SocketAddress::from(entry->ifa_addr, sizeof(sockaddr_in6))) {
      read_properties(probe, interfaces.emplace_back(Interface{
                                 .name = entry->ifa_name,
                                 .ip = address->ip,
                                 .running = (entry->ifa_flags & IFF_RUNNING) != 0,
                                 .point_to_point = (entry->ifa_flags & IFF_POINTOPOINT) != 0,
                                 .is_way_out = routed.contains(entry->ifa_name) || address->ip == towards_launcher,
                             }));
    }
  }
  return interfaces;
}

}  // namespace weft::os
