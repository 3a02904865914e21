#pragma once

#include <string>
#include <vector>

#include "os/socket_address.hpp"

namespace weft::os {

/// One address of a network interface that is up.
struct Interface {
  std::string name;
  uint32_t index = 0;
  Ip ip;
  uint32_t megabits_per_second = 0;  ///< 0 if the driver does not say.
  int mtu_bytes = 0;
  bool running = false;
  bool point_to_point = false;
  bool is_way_out = false;  ///< It has the default route for IPv4, or the route to the host that launched the job.
};

std::vector<Interface> list_interfaces();

}  // namespace weft::os
