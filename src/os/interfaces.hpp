#pragma once

#include <string>
#include <vector>

#include "os/socket_address.hpp"

namespace weft::os {

/// One address of a network interface.
struct Interface {
  std::string name;
  uint32_t index = 0;
  Ip ip;
  unsigned prefix_bits = 0;
  uint32_t megabits_per_second = 0;  ///< 0 if the driver does not say.
  int mtu_bytes = 0;
  bool running = false;
  bool is_tunnel = false;
  bool is_way_out = false;  ///< It has the default route for IPv4, or the route to the host that launched the job.

  /// Whether it leads to this machine's own guests. Such an interface often has the same address on every node.
  bool is_guest_bridge() const;
  /// `wanted` is a name, an address or a subnet, as in FI_WEFT_IFACE.
  bool matches(const std::string& wanted) const;
  /// For a list of those that starts with ^.
  bool is_ruled_out_by(const std::vector<std::string>& wanted) const;
};

std::vector<Interface> list_interfaces(bool with_those_down = false);

}  // namespace weft::os
