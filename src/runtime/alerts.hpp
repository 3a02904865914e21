#pragma once

#include <exception>

#include "os/log.hpp"

/// The lines that weft prints on standard error, and how a parallel job is kept from printing each for every rank.
namespace weft::runtime {

/// Names a Unix socket of the `weft exec` that started this process. A connection to it says that weft has
/// told of a failure.
inline constexpr const char* failure_listener_variable = "WEFT_FAILURE_LISTENER";
/// Has the parent of a `weft exec` that stays as a rank's parent. Unlike that, it is the same for the ranks of a node.
inline constexpr const char* launcher_pid_variable = "WEFT_LAUNCHER_PID";

/// Sets a descriptor aside, in a rank under FI_WEFT_WARN.
void prepare_alerts();

/// For a log's sink. Returns whether the severity is that of an alert.
bool print_if_alert(os::Severity severity, const os::Text& text);

/// For an error that keeps this process from having an endpoint, of which an MPI would show only its own words. Under
/// FI_WEFT_WARN it prints the first such error of the process. In a parallel job it may then take 3 s, so that a job
/// whose ranks all fail alike prints one line and not one for each rank.
void tell_first_cause(const std::exception& error);

}  // namespace weft::runtime
