#pragma once

#include <chrono>
#include <functional>

#include "pmi/job.hpp"

namespace weft::pmi {

// In `weft exec ./app : weft exec script` under Hydra, the first ranks are direct and the others would be bridged.
// Hydra does not tell a rank what the others run, and a barrier would be taken for the direct program's own. So the
// first and the last rank publish a name if they are to be bridged. `hydra` speaks PMI-1, and has no request open.

/// For every rank that begins a bridge.
void announce_bridge(Connection& hydra, const Job::Place& place);

/// Waits for both names, and asks `patience` for how long only when that takes a while. All callers get the same
/// answer.
bool are_both_ends_bridged(Connection& hydra, const Job::Place& place,
                           const std::function<std::chrono::seconds()>& patience);

}  // namespace weft::pmi
