#include "cli/report/report.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "cli/message.hpp"
#include "cli/report/output.hpp"

namespace weft::cli::report {

int run(const Options& options) {
  const JobReport report = read_report(options.file);
  if (!options.html) {
    return write_output(as_text(report)) ? 0 : 1;
  }
  if (std::error_code absent; std::filesystem::equivalent(options.file, *options.html, absent)) {
    throw std::runtime_error(
        fmt::format("the page would replace the report {}; give --html another file", options.file));
  }
  const std::string page = as_html(report);
  std::ofstream file(*options.html, std::ios::binary);
  file << page;
  file.close();
  if (!file) {
    throw std::runtime_error(fmt::format("cannot write {}: {}", *options.html, std::strerror(errno)));
  }
  return 0;
}

}  // namespace weft::cli::report
