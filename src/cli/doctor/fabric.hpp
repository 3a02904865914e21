#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "cli/doctor/report.hpp"

namespace weft::cli::doctor {

/// A libfabric call that failed.
struct FabricError : std::runtime_error {
  FabricError(const std::string& call, const char* meaning) : runtime_error(call + ": " + meaning) {}
};

/// Loads one libfabric for this process, for good. Throws the loader's reason if it cannot.
Library load_libfabric(const std::string& name);

/// The FI_WEFT_ variables that the loaded provider reads.
std::vector<std::string> known_settings();

/// A weft endpoint in a fabric of its own, which reads memory of others or offers its own. It is never closed: the
/// process is killed instead, which no peer can delay.
class Endpoint {
 public:
  /// Takes an operation's context, and 0 or its error's number and cause.
  using Ending = std::function<void(void* context, int error, const std::string& cause)>;

  /// Reads the FI_WEFT_ variables as they are now. Throws FabricError, as do the other calls.
  Endpoint();

  /// The library that serves this endpoint.
  Library provider() const;
  std::string address() const;
  fi_addr_t insert(const std::string& address);

  void offer(std::span<const std::byte> memory);
  /// Starts to read the beginning of what the peer offers. False if there is no room for another operation yet.
  bool read(fi_addr_t peer, std::span<std::byte> buffer, void* context);
  /// Makes progress, and reports at most one operation that has ended. True if it did.
  bool poll(const Ending& ending = {});

 private:
  fi_info* info_ = nullptr;
  fid_fabric* fabric_ = nullptr;
  fid_domain* domain_ = nullptr;
  fid_av* addresses_ = nullptr;
  fid_cq* queue_ = nullptr;
  fid_ep* endpoint_ = nullptr;
};

}  // namespace weft::cli::doctor
