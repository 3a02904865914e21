#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <strings.h>

#include <array>
#include <bit>
#include <cctype>
#include <cstdlib>
#include <memory>

#include "cli/doctor/links.hpp"
#include "cli/system_call.hpp"
#include "os/environment.hpp"
#include "os/interfaces.hpp"
#include "runtime/setting_values.hpp"

namespace weft::cli::doctor {
namespace {

struct OwnAddress {
  os::Interface interface;
  unsigned prefix_bits = 0;
};

// os::list_interfaces has no prefixes, and leaves out an interface that is down.
std::vector<OwnAddress> list_own_addresses() {
  ifaddrs* first = nullptr;
  checked(getifaddrs(&first), "cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  const auto working = os::list_interfaces();
  std::vector<OwnAddress> all;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_netmask == nullptr) {
      continue;
    }
    const auto address = os::SocketAddress::from(entry->ifa_addr, sizeof(sockaddr_in6));
    const auto mask = os::SocketAddress::from(entry->ifa_netmask, sizeof(sockaddr_in6));
    if (!address || !mask) {
      continue;
    }
    OwnAddress own{
        {.name = entry->ifa_name, .ip = address->ip, .point_to_point = (entry->ifa_flags & IFF_POINTOPOINT) != 0}};
    for (const auto& interface : working) {
      if (interface.name == own.interface.name && interface.ip == own.interface.ip) {
        own.interface = interface;
      }
    }
    for (const uint8_t byte : mask->ip.used()) {
      own.prefix_bits += static_cast<unsigned>(std::popcount(byte));
    }
    all.push_back(std::move(own));
  }
  return all;
}

bool word_names(const std::string& word, const os::Interface& interface, bool may_be_prefix) {
  const size_t slash = word.find('/');
  if (const auto network = os::Ip::parse(word.substr(0, slash))) {
    const size_t bits_max = 8 * network->used().size();
    const size_t bits = slash == std::string::npos ? bits_max : std::strtoul(&word[slash + 1], nullptr, 10);
    return bits <= bits_max && interface.ip.is_within(*network, static_cast<unsigned>(bits));
  }
  const bool is_prefix = may_be_prefix && !word.empty() && std::isalpha(static_cast<unsigned char>(word.back())) != 0;
  return strncasecmp(interface.name.c_str(), word.c_str(), word.size() + (is_prefix ? 0 : 1)) == 0;
}

/// Reads FI_WEFT_IFACE as link::kernel::choose_addresses does. The command cannot link that: the fork handler that
/// comes with it would close the channels to its children.
bool list_allows(const std::vector<std::string>& wanted, const os::Interface& interface) {
  const bool rules_out = wanted.empty() || wanted.front().starts_with('^');
  return rules_out != std::any_of(wanted.begin(), wanted.end(), [&](const std::string& word) {
           return word_names(word.substr(word.starts_with('^') ? 1 : 0), interface, rules_out);
         });
}

bool may_join_nodes(const os::Interface& interface) {
  constexpr std::array guest_bridges{"docker", "virbr", "br-", "cni", "lxcbr", "lxdbr", "podman", "vboxnet", "vmnet"};
  return !interface.ip.is_loopback() && !interface.ip.is_link_local() && !interface.point_to_point &&
         std::none_of(guest_bridges.begin(), guest_bridges.end(),
                      [&](const char* prefix) { return interface.name.starts_with(prefix); });
}

/// An alias such as eth0:1 is on the card eth0.
std::string card_of(const OwnAddress& own) { return own.interface.name.substr(0, own.interface.name.find(':')); }

}  // namespace

std::vector<LinkEnd> find_link_ends() {
  const auto all = list_own_addresses();
  const auto wanted = runtime::parse_list(os::from_environment("FI_WEFT_IFACE"));
  const auto is_allowed = [&](const OwnAddress& own) { return list_allows(wanted, own.interface); };
  std::vector<LinkEnd> ends;
  for (const auto& own : all) {
    // The kernel may send by any card that is in the subnet.
    const bool may_stray = std::any_of(all.begin(), all.end(), [&](const OwnAddress& other) {
      return !is_allowed(other) && card_of(other) != card_of(own) &&
             other.interface.ip.is_within(own.interface.ip, std::min(own.prefix_bits, other.prefix_bits));
    });
    if (const auto& interface = own.interface; is_allowed(own) && may_join_nodes(interface) && !may_stray) {
      ends.push_back(
          {card_of(own), interface.ip.text().c_str(), own.prefix_bits, interface.mtu_bytes, interface.running});
    }
  }
  return ends;
}

}  // namespace weft::cli::doctor
