#pragma once

#include <algorithm>
#include <forward_list>
#include <string>

#include "os/socket_address.hpp"

/// A rail is what users call a link: one network between two nodes, from an interface of one to an address of the
/// other.
namespace weft::link {

/// How to connect.
struct Route {
  os::SocketAddress remote;
  /// Where two interfaces share a subnet, the kernel would always take the first. These two then name the one to use.
  os::Ip source;
  uint32_t device = 0;

  bool operator==(const Route&) const = default;
};

struct Rail {
  Route route;
  /// Whether it is among the best, and is no second name for one of them. Any other serves only when those fail.
  bool takes_stripes = false;
};

/// What one context's TCP connections have done at one address of this node.
struct RailCounts {
  os::Ip local;
  std::string interface;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint32_t connections = 0;  ///< That were ever made.
  uint32_t breaks = 0;
  uint32_t failovers = 0;  ///< How often traffic had to leave it for another.
  uint32_t damaged = 0;    ///< Records that arrived and were not authentic.
  uint32_t resumes = 0;
  uint64_t retransmissions = 0;  ///< Of TCP segments.

  /// `counted` is what the last call has seen of the same connection.
  void count_retransmissions(uint32_t total, uint32_t& counted) {
    retransmissions += total - std::min(total, counted);
    counted = std::max(total, counted);
  }
};

class RailTable {
 public:
  /// Counts a new connection. `name_of` gives the interface of a new address. Throws if there is no memory.
  template <typename Namer>
  RailCounts& on_connection(const os::Ip& local, Namer name_of) {
    const auto found = std::find_if(rails_.begin(), rails_.end(), [&](const auto& one) { return one.local == local; });
    RailCounts& rail = found != rails_.end() ? *found : rails_.emplace_front(RailCounts{local, name_of(local)});
    ++rail.connections;
    return rail;
  }
  const std::forward_list<RailCounts>& rails() const { return rails_; }

 private:
  std::forward_list<RailCounts> rails_;
};

}  // namespace weft::link
