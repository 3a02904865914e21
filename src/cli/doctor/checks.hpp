#pragma once

// What a rank can check by itself. Each check adds facts and findings to the rank's survey.

#include <optional>
#include <span>
#include <string>

#include "cli/doctor/patience.hpp"
#include "cli/doctor/report.hpp"
#include "cli/program.hpp"

namespace weft::cli::doctor {

/// Interfaces, RDMA hardware, cross-memory access and limits. Then raises the limit on descriptors, as `weft exec`
/// would.
void check_host(Survey& survey);
/// May leave a thread behind.
void check_host_name(Survey& survey, Seconds patience);

/// The variables by which a user steers libfabric.
void check_selection(Survey& survey);

void check_launcher(Survey& survey, const pmi::Launcher& launcher);
/// Whether the program can start, can form one job under the launcher, and can use weft.
std::optional<Program> check_program(Survey& survey, const std::string& command, const pmi::Launcher& launcher);
/// The libfabric that the program, if any, would load, as a name for dlopen.
std::string libfabric_of(const std::optional<Program>& program);
/// A command for a shell that runs the program as one job.
std::string launch_line(const std::optional<Program>& program, std::span<const std::string> arguments,
                        const pmi::Launcher& launcher, size_t ranks);

}  // namespace weft::cli::doctor
