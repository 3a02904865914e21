#pragma once

#include <functional>
#include <optional>
#include <span>

#include "link/rail.hpp"
#include "os/interfaces.hpp"

/// Which of this node's interfaces lead to a peer, and which of those are worth using at once.
namespace weft::link::kernel {

/// The address from which the kernel would send there, if it has a route.
using SourceFinder = std::function<std::optional<os::Ip>(const os::SocketAddress&)>;

/// The rails to a peer's addresses, best first. Unless `allowed` is empty, only interfaces with one of those addresses
/// count.
std::vector<Rail> find_rails(std::span<const os::SocketAddress> remotes, const std::vector<os::Interface>& interfaces,
                             std::span<const os::Ip> allowed, const SourceFinder& find_source);

/// Whether another interface has an address in the same subnet.
bool shares_subnet(const os::Interface& interface, const std::vector<os::Interface>& all);

}  // namespace weft::link::kernel
