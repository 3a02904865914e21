#pragma once

#include <string>
#include <vector>

#include "core/channel/channel.hpp"

namespace weft::core {

/// For FI_WEFT_REPORT: adds up what a context's links have carried, path by path.
class TrafficReport {
 public:
  /// A link has ended. This never throws.
  void add(const os::Text& peer, link::Path path, const Traffic& traffic);
  /// One for each path that carried anything. `self` names this process.
  std::vector<os::Text> lines(const os::Text& self, const link::RailTable& rails) const;

 private:
  struct Total {
    Traffic traffic;
    std::vector<std::string> names;  ///< Of the first few peers.
    size_t peer_count = 0;
  };

  std::array<Total, link::path_count> totals_;
};

}  // namespace weft::core
