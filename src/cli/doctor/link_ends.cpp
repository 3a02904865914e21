#include <algorithm>

#include "cli/doctor/links.hpp"
#include "os/environment.hpp"
#include "os/interfaces.hpp"
#include "runtime/setting_values.hpp"
#include "runtime/site_file.hpp"

namespace weft::cli::doctor {
namespace {

bool list_allows(const std::vector<std::string>& wanted, const os::Interface& interface) {
  return wanted.empty() || wanted.front().starts_with('^')
             ? !interface.is_ruled_out_by(wanted)
             : std::any_of(wanted.begin(), wanted.end(), [&](const auto& word) { return interface.matches(word); });
}

bool may_join_nodes(const os::Interface& interface) {
  return !interface.ip.is_loopback() && !interface.ip.is_link_local() && !interface.is_tunnel &&
         !interface.is_guest_bridge();
}

/// An alias such as eth0:1 is on the card eth0.
std::string card_of(const os::Interface& interface) { return interface.name.substr(0, interface.name.find(':')); }

}  // namespace

std::vector<LinkEnd> find_link_ends() {
  const auto all = os::list_interfaces(true);
  const auto wanted = runtime::parse_interfaces(runtime::setting_value("FI_WEFT_IFACE"));
  std::vector<LinkEnd> ends;
  for (const auto& own : all) {
    // The kernel may send by any card that is in the subnet.
    const bool may_stray = std::any_of(all.begin(), all.end(), [&](const os::Interface& other) {
      return !list_allows(wanted, other) && card_of(other) != card_of(own) &&
             other.ip.is_within(own.ip, std::min(own.prefix_bits, other.prefix_bits));
    });
    if (list_allows(wanted, own) && may_join_nodes(own) && !may_stray) {
      ends.push_back({card_of(own), own.ip.text().c_str(), own.prefix_bits, own.mtu_bytes, own.running});
    }
  }
  return ends;
}

}  // namespace weft::cli::doctor
