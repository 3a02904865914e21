#pragma once

#include <span>
#include <string>

#include "cli/inspect/collect.hpp"
#include "cli/inspect/job.hpp"

namespace weft::cli::inspect {

std::string as_text(std::span<const Process> processes);
std::string as_json(std::span<const Process> processes);
std::string as_text(std::span<const Job> jobs);
std::string as_json(std::span<const Job> jobs);

}  // namespace weft::cli::inspect
