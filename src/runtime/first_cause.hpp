#pragma once

#include <exception>

namespace weft::runtime {

/// For an error that keeps this process from having an endpoint, of which an MPI would show only its own words. Under
/// FI_WEFT_WARN it prints the first such error of the process. In a parallel job it may then take 3 s, so that a job
/// whose ranks all fail alike prints one line and not one for each rank.
void tell_first_cause(const std::exception& error);

}  // namespace weft::runtime
