#pragma once

#include <memory>
#include <string>
#include <vector>

#include "link/handshake/port.hpp"
#include "os/interfaces.hpp"

/// Where on this machine an endpoint listens, and which addresses it tells its peers.
namespace weft::link::kernel {

struct PortRange {
  uint16_t first = 0;  ///< 0 lets the kernel choose.
  uint16_t last = 0;
};

struct Binding {
  Address wish;  ///< The kind and context count, and any IP address or port that the application asked for.
  std::vector<std::string> interfaces;  ///< Names, addresses and subnets, best first; empty for all.
  PortRange ports;
  size_t address_bytes = sizeof(Address);
  int family = AF_UNSPEC;  ///< Of the addresses to tell.
};

/// The addresses worth telling, best first, in an order that depends on nothing but the interfaces. Throws, naming
/// the valid choices, if one of `wanted` matches none.
std::vector<os::Ip> choose_addresses(std::vector<os::Interface> interfaces, const std::vector<std::string>& wanted);
/// Keeps connections to the interfaces that choose_addresses() gives.
void confine(Options& options, const std::vector<std::string>& wanted);

/// Adds as many of the `ranked` addresses as fit, in that order. If not all do, it keeps the best one, those that are
/// ways out, and then one of each kind of interface before a second of any.
void fit_candidates(Address& address, const std::vector<os::Ip>& ranked, const std::vector<os::Interface>& interfaces,
                    size_t address_bytes);

/// The wish, with this machine's addresses filled in.
Address complete(const Binding& binding);

/// Listens, and draws the endpoint's secret.
std::shared_ptr<Port> open_port(const Binding& binding, Port::Role role, const Digest& auth, const Options& options);

}  // namespace weft::link::kernel
