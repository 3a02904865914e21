#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <vector>

#include "cli/inspect/job.hpp"
#include "os/clock.hpp"

namespace weft::cli::inspect {

/// Looks at each job that has a wanted process on this node. Under a launcher, it adds what the other instances of this
/// command see on their nodes, and gives nothing in any but the first.
std::optional<std::vector<Job>> survey_jobs(const std::function<bool(pid_t)>& wanted, os::Duration patience);

}  // namespace weft::cli::inspect
