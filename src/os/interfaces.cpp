#include "os/interfaces.hpp"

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

}  // namespace

std::vector<Interface> list_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    throw_errno("list the network interfaces");
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  const auto probe = Descriptor::open([] { return socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0); });

  const std::set<std::string> routed = interfaces_with_default_route();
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
                                 .has_default_route = routed.contains(entry->ifa_name),
                             }));
    }
  }
  return interfaces;
}

}  // namespace weft::os
