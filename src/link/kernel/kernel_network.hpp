#pragma once

#include <memory>

#include "link/network.hpp"
#include "link/progress/service.hpp"

/// The kernel's implementation of link/network.hpp: real sockets, epoll and the clock.
namespace weft::link::kernel {

/// From now on a forked child keeps none of weft's descriptors. The command, which passes some on, does not call this.
void watch_forks();
/// This process's service, whose thread runs for as long as anybody holds it. A forked child gets its own.
std::shared_ptr<Service> service();

/// Listens for the endpoint with this identity on this node.
std::unique_ptr<Listener> listen_local(Identity identity);
std::unique_ptr<Listener> listen_on(os::Socket socket, const Options& options);

}  // namespace weft::link::kernel
