#pragma once

#include "cli/report/job_report.hpp"

namespace weft::cli::report {

/// What may have slowed the job or spoilt the report, in sentences. Their number and length are bounded.
std::vector<std::string> find_findings(const JobReport& report);
/// "4 ranks on 2 nodes, 1.5 s, from 2026-01-31T12:00:00Z".
std::string headline(const JobReport& report);
/// "1.5 MiB".
std::string bytes_in_words(uint64_t bytes);

std::string as_text(const JobReport& report);
/// One page that needs no other file.
std::string as_html(const JobReport& report);

}  // namespace weft::cli::report
