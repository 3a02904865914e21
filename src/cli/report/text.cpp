#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "cli/message.hpp"
#include "cli/report/output.hpp"

namespace weft::cli::report {
namespace {

constexpr size_t rows_max = 8;

std::string row(std::string_view label, std::string_view text) {
  return fmt::format("{:<10}{}\n", label, printable(text));
}

std::string describe_sizes(const Sizes& sizes) {
  const auto total = static_cast<double>(std::accumulate(sizes.begin(), sizes.end(), uint64_t{0}));
  std::string text;
  for (size_t index = 0; index < sizes.size(); ++index) {
    const bool is_last = index + 1 == sizes.size();
    if (sizes[index] != 0) {
      text += row(text.empty() ? "sizes" : "",
                  fmt::format("{:>5} {:<8} {:>3.0f}%  {}", is_last ? "over" : "up to",
                              bytes_in_words(uint64_t{64} << 2 * (is_last ? index - 1 : index)),
                              100 * static_cast<double>(sizes[index]) / total, sizes[index]));
    }
  }
  return text;
}

}  // namespace

std::string bytes_in_words(uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 999.5; value /= 1024) {
    ++unit;
  }
  return fmt::format("{:.3g} {}", value, units.at(unit));
}

std::string headline(const JobReport& report) {
  uint64_t milliseconds = 0;
  for (const Rank& rank : report.ranks) {
    milliseconds = std::max(milliseconds, rank.milliseconds);
  }
  const auto count = [](size_t number, const char* noun) {
    return fmt::format("{} {}{}", number, noun, number == 1 ? "" : "s");
  };
  return fmt::format("{} on {}, {:.1f} s, from {}", count(report.ranks.size(), "rank"),
                     count(report.nodes.size(), "node"), static_cast<double>(milliseconds) / 1000, report.started);
}

std::string as_text(const JobReport& report) {
  std::string text = row("command", report.command) + row("job", headline(report));
  for (const auto& [name, path] : report.paths) {
    text += row("path",
                fmt::format("{}: {} messages, {}; {} one-sided operations, {}", name, path.messages,
                            bytes_in_words(path.bytes), path.one_sided / 2, bytes_in_words(path.one_sided_bytes / 2)));
  }
  for (size_t shown = 0; const auto& [interface, link] : report.links_by_interface()) {
    if (shown++ < rows_max) {
      text +=
          row("link", fmt::format("{}: {} sent, {} retransmissions, {} breaks, {} failovers", interface,
                                  bytes_in_words(link.sent_bytes), link.retransmissions, link.breaks, link.failovers));
    }
  }
  text += describe_sizes(report.sizes) + '\n';
  const auto findings = find_findings(report);
  for (const std::string& finding : findings) {
    text += printable(finding) + '\n';
  }
  return findings.empty() ? text + "Nothing stands out.\n" : text;
}

}  // namespace weft::cli::report
