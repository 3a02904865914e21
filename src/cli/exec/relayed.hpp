#pragma once

#include <string>
#include <vector>

#include "cli/exec/supervisor.hpp"
#include "pmi/relay.hpp"
#include "pmi/session.hpp"

namespace weft::cli::exec {

struct RelayedEnding {
  Ending ending;
  pmi::Session::Phase phase = pmi::Session::Phase::unstarted;
};

/// Runs a command whose PMI_FD passes through `relay`, until it ends. The other ranks need not do the same.
/// Under Hydra, a failure between init and finalize then aborts the job. A rank that `may_meet_bridge` at its first
/// barrier deals with that as pmi/mixed_job.hpp says.
RelayedEnding run_relayed(Supervisor& supervisor, const std::vector<std::string>& command, const pmi::Relay& relay,
                          bool may_meet_bridge = false);

}  // namespace weft::cli::exec
