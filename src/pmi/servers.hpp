#pragma once

// The two ways of serving a session to a program. Each serves on threads of its own until the process ends.

#include <filesystem>
#include <string>
#include <vector>

#include "os/descriptor.hpp"
#include "pmi/relay.hpp"
#include "pmi/session.hpp"

namespace weft::pmi {

/// Entries of the form NAME=value.
using Environment = std::vector<std::string>;

/// The two ends of a program's PMI-1 or PMI-2 connection.
struct WireSockets {
  os::Descriptor program;
  os::Descriptor server;

  static WireSockets make();
  /// What leads a program that has inherited its end to the server.
  Environment environment(int rank, int size) const;
};

/// Serves PMI-1 and PMI-2. If program and launcher both speak PMI-1, `relay` joins the two from init to finalize.
void serve_wire(Session& session, os::Descriptor socket, const Relay& relay);

/// Serves PMIx, from the first rank of each node for all of its ranks, as launchers do: clients rely on sharing data
/// and fences through their node's server. Every rank must call it, in a process that is no PMIx client.
/// Gives what the program needs to find the server. A get before any fence fails unless the server `asks_nodes`,
/// through their DirectModex.
Environment serve_pmix(Session& session, bool asks_nodes);
/// Has serve_pmix() use this libpmix and not the system's, if it can be loaded.
void prefer_pmix_library(const std::filesystem::path& library);
/// Whether this system has the library that serve_pmix() needs.
bool can_serve_pmix();

}  // namespace weft::pmi
