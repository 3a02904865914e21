#include "os/interfaces.hpp"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <strings.h>
#include <sys/ioctl.h>

#include <bit>
#include <charconv>
#include <fstream>
#include <memory>
#include <set>

#include "os/descriptor.hpp"
#include "os/environment.hpp"
#include "os/error.hpp"
#include "os/parse.hpp"
#include "os/socket.hpp"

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
  ethtool_drvinfo driver{.cmd = ETHTOOL_GDRVINFO};
  request.ifr_data = reinterpret_cast<char*>(&driver);
  interface.is_tunnel |=
      ioctl(probe.get(), SIOCETHTOOL, &request) == 0 && is_one_of(driver.driver, {"tun", "vxlan", "geneve"});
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

std::optional<Ip> address_towards_launcher() {
  const std::string slurm = from_environment("SLURM_LAUNCH_NODE_IPADDR");
  const std::string text = slurm.empty() ? from_environment("SSH_CONNECTION") : slurm;
  const std::optional<Ip> launcher = Ip::parse(text.substr(0, text.find(' ')));
  return launcher ? source_towards({*launcher, 1}) : std::nullopt;
}

unsigned count_prefix_bits(const sockaddr* netmask) {
  unsigned bits = 0;
  for (const uint8_t byte : SocketAddress::from(netmask, sizeof(sockaddr_in6)).value_or(SocketAddress()).ip.bytes) {
    bits += static_cast<unsigned>(std::popcount(byte));
  }
  return bits;
}

}  // namespace

bool Interface::is_guest_bridge() const {
  constexpr std::array prefixes{"docker", "virbr", "br-", "cni", "lxcbr", "lxdbr", "podman", "vboxnet", "vmnet"};
  return std::any_of(prefixes.begin(), prefixes.end(), [&](const char* prefix) { return name.starts_with(prefix); });
}

bool Interface::matches(const std::string& wanted) const {
  const size_t slash = wanted.find('/');
  const std::optional<Ip> network = Ip::parse(wanted.substr(0, slash));
  if (!network) {
    return strcasecmp(name.c_str(), wanted.c_str()) == 0;
  }
  const auto bits_max = static_cast<unsigned>(8 * network->used().size());
  unsigned bits = bits_max;
  if (slash != std::string::npos) {
    const char* const end = wanted.data() + wanted.size();
    if (const auto parsed = std::from_chars(wanted.data() + slash + 1, end, bits);
        parsed.ec != std::errc() || parsed.ptr != end || bits > bits_max) {
      return false;
    }
  }
  return ip.is_within(*network, bits);
}

// As Open MPI and NCCL have it, a ^ at the front rules out the whole list. NCCL's names are prefixes.
bool Interface::is_ruled_out_by(const std::vector<std::string>& wanted) const {
  return std::any_of(wanted.begin(), wanted.end(), [&](const std::string& word) {
    const std::string bare = word.substr(word.starts_with('^') ? 1 : 0);
    const bool is_prefix = !bare.empty() && std::isalpha(static_cast<unsigned char>(bare.back())) != 0 &&
                           strncasecmp(name.c_str(), bare.c_str(), bare.size()) == 0;
    return is_prefix || matches(bare);
  });
}

std::vector<Interface> list_interfaces(bool with_those_down) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    throw_errno("list the network interfaces");
  }
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  const auto probe = Descriptor::open([] { return socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0); });

  const std::set<std::string> routed = interfaces_with_default_route();
  const std::optional<Ip> towards_launcher = address_towards_launcher();
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || ((entry->ifa_flags & IFF_UP) == 0 && !with_those_down)) {
      continue;
    }
    if (const auto address = SocketAddress::from(entry->ifa_addr, sizeof(sockaddr_in6))) {
      read_properties(probe, interfaces.emplace_back(Interface{
                                 .name = entry->ifa_name,
                                 .ip = address->ip,
                                 .prefix_bits = count_prefix_bits(entry->ifa_netmask),
                                 .running = (entry->ifa_flags & IFF_RUNNING) != 0,
                                 .is_tunnel = (entry->ifa_flags & IFF_POINTOPOINT) != 0,
                                 .is_way_out = routed.contains(entry->ifa_name) || address->ip == towards_launcher,
                             }));
    }
  }
  return interfaces;
}

}  // namespace weft::os
