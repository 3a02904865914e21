#pragma once

// Tries links with plain TCP from one address to another. weft itself would go round a bad link, and so hide it.

#include <span>
#include <thread>
#include <vector>

#include "cli/doctor/patience.hpp"
#include "cli/doctor/report.hpp"

namespace weft::cli::doctor {

/// Answers on the links that lead to one rank, until this object goes.
class EchoServer {
 public:
  /// Listens at each of their addresses, inside FI_WEFT_PORT_RANGE.
  EchoServer(std::span<const Link> links, int rank, Seconds patience);

  /// An address at which no port was free is left out.
  const Ports& ports() const { return ports_; }

 private:
  Ports ports_;
  std::vector<std::jthread> listeners_;
};

/// Has a little and then a lot echoed over the link, waits `patience` for each, and fills in the outcome.
Link try_link(Link link, uint16_t port, Seconds patience);

}  // namespace weft::cli::doctor
