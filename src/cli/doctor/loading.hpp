#pragma once

#include <optional>
#include <string>

#include "cli/doctor/exchange.hpp"

namespace weft::cli::doctor {

/// Loads libfabric with the settings of `weft exec` and opens a weft endpoint, or finds out why not. It changes this
/// process for good. `log` is the file that standard error goes to.
std::optional<Answerer> load_weft(Survey& survey, const std::string& libfabric, int log, Seconds timeout);

/// The last line in that file that has `mark`, from just after the mark.
std::string last_logged(int log, std::string_view mark);

/// What weft last logged there, without libfabric's prefix.
std::string last_complaint(int log);

}  // namespace weft::cli::doctor
