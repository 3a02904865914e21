#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

namespace weft::cli::bench {

/// What joins the two nodes that the benchmark makes.
struct Network {
  /// Empty for the plain veth pair.
  std::string_view name;
  std::string_view description = "a veth pair";
  size_t links = 1;
  /// The rate of each link in each direction, or 0 for no bound.
  std::array<unsigned, 2> megabits_per_second{};
  /// Whether that rate bounds each TCP connection, and not their sum.
  bool caps_each_flow = false;

  bool is_shaped() const { return !name.empty(); }
  /// The longest that one connection should take to carry so many bytes.
  double seconds_for(double bytes) const;
};

inline constexpr std::array shaped_networks{
    Network{"two-links", "two links of 500 Mbit/s", 2, {500, 500}},
    Network{"unequal-links", "links of 750 and 250 Mbit/s", 2, {750, 250}},
    Network{"capped-flows", "a link with each flow capped at 100 Mbit/s", 1, {100}, true},
};

/// The shaped network of that name, or else the plain one.
Network network_named(std::string_view name);

/// Bounds what the calling process's node sends on the network's links, which are eth0 and up.
void shape(const Network& network);

}  // namespace weft::cli::bench
