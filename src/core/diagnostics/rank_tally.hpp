#pragma once

#include <map>
#include <string>

#include "core/context.hpp"

namespace weft::core {

/// For `weft exec --report`: what one context has exchanged with each rank, on each path.
class RankTally {
 public:
  /// A link has ended. This never throws.
  void add(const Peer& peer, link::Path path);
  /// Appends a line that begins with `heading`, and then one for each rank and path and for each rail. It takes the
  /// context's lock.
  void describe(Context& context, const os::Text& heading, std::string& out) const;

 private:
  std::map<std::pair<int, link::Path>, Traffic> ended_;
};

}  // namespace weft::core
