#pragma once

#include "cli/doctor/report.hpp"

namespace weft::cli::doctor {

/// Completes the report's findings: those of the surveys, merged, and what only the whole job shows.
void judge(Report& report);

/// Names the nodes that failed exchanges point to.
void judge_exchanges(Report& report);

/// Names the links that are dead or have the wrong MTU.
void judge_links(Report& report);

}  // namespace weft::cli::doctor
