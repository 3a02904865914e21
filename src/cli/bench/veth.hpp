#pragma once

#include <array>
#include <string>

#include "cli/bench/network.hpp"
#include "os/descriptor.hpp"

namespace weft::cli::bench {

enum class Node : uint8_t { near, far };

/// Two network namespaces, joined by a veth pair for each link and to nothing else. They last as long as this object.
class VethPair {
 public:
  /// Throws, with the cause, where the system refuses.
  explicit VethPair(const Network& network);

  /// Moves the calling process, which must have one thread, into a node, and returns its first IP address.
  std::string enter(Node node) const;

 private:
  /// Owns the nodes on behalf of a user who is not root.
  os::Descriptor user_namespace_;
  std::array<os::Descriptor, 2> nodes_;
};

}  // namespace weft::cli::bench
