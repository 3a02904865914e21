#pragma once

// The two ways of serving a session to a program. Each serves on threads of its own until the process ends, and
// gives what the program needs in its environment to find it.

#include <string>
#include <vector>

#include "os/descriptor.hpp"
#include "pmi/session.hpp"

namespace weft::pmi {

/// Entries of the form NAME=value.
using Environment = std::vector<std::string>;

/// Serves PMI-1 and PMI-2. Sets `client_end` to the socket that the program must inherit.
Environment serve_wire(Session& session, os::Descriptor& client_end);

/// Serves PMIx, from the first rank of each node for all of its ranks, as launchers do: clients rely on sharing data
/// and fences through their node's server. Every rank must call it, in a process that is no PMIx client.
Environment serve_pmix(Session& session);
/// Whether this system has the library that serve_pmix() needs.
bool can_serve_pmix();

}  // namespace weft::pmi
