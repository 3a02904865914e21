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
/// Under Hydra, a program that fails because weft could not start then aborts the job. If this process `has_joined`
/// the job, it finalizes for a program that never did.
RelayedEnding run_relayed(Supervisor& supervisor, const std::vector<std::string>& command, const pmi::Relay& relay,
                          bool has_joined = false);

}  // namespace weft::cli::exec
