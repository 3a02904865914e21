#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "cli/bench/results.hpp"
#include "cli/message.hpp"

namespace weft::cli::bench {
namespace {

using Row = std::vector<std::string>;

/// Three significant digits, and never an exponent.
std::string figure_text(double figure) {
  const int decimals = std::clamp(2 - static_cast<int>(std::floor(std::log10(figure))), 0, 6);
  return fmt::format("{:.{}f}", figure, decimals);
}

std::string outcome_text(const Contender& contender) {
  return contender.status == Status::ok ? figure_text(spread_of(contender.figures).median)
                                        : std::string(name_of(contender.status));
}

std::string ratio_text(const std::optional<Comparison>& comparison) {
  if (!comparison) {
    return "-";
  }
  const auto& ratio = comparison->ratio;
  return fmt::format("{} ({} to {})", figure_text(ratio.median), figure_text(ratio.min), figure_text(ratio.max));
}

bool has(const Cell& cell, Role role) {
  return std::any_of(cell.contenders.begin(), cell.contenders.end(), [&](auto& one) { return one.role == role; });
}

/// A row, or with `heading` the names of its columns.
Row row_of(const Cell& cell, bool heading) {
  Row row;
  const auto add = [&](std::string_view name, std::string_view value) { row.emplace_back(heading ? name : value); };
  add("workload", name_of(cell.workload));
  add("size", size_text(cell.size));
  add("unit", unit_of(cell.workload));
  Row limits;
  for (const auto& contender : cell.contenders) {
    if (contender.role == Role::limit) {
      limits.push_back(fmt::format("{} {}", outcome_text(contender), contender.name));
    } else {
      add(contender.name, outcome_text(contender));
    }
  }
  if (has(cell, Role::weft) && has(cell, Role::other)) {
    add("times better", ratio_text(compare(cell, Role::other)));
  }
  if (has(cell, Role::baseline)) {
    add("against plain", ratio_text(compare(cell, Role::baseline)));
  }
  add("bare limit", limits.empty() ? "-" : fmt::to_string(fmt::join(limits, ", ")));
  return row;
}

/// The first and the last column are words, and the others figures.
std::string aligned(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    std::transform(row.begin(), row.end(), widths.begin(), widths.begin(),
                   [](const auto& text, size_t width) { return std::max(text.size(), width); });
  }
  std::string text;
  for (const auto& row : rows) {
    text += fmt::format("{:<{}}", row.front(), widths.front());
    for (size_t column = 1; column + 1 < row.size(); ++column) {
      text += fmt::format("  {:>{}}", row[column], widths[column]);
    }
    text += fmt::format("  {}\n", row.back());
  }
  return text;
}

/// One line for each different failure, with the cells that it hit.
std::string failures_in(std::span<const Cell> cells) {
  std::vector<std::pair<std::string, Row>> failures;
  for (const auto& cell : cells) {
    for (const auto& contender : cell.contenders) {
      if (contender.status == Status::ok) {
        continue;
      }
      const auto what = fmt::format("{} {}: {}", contender.name, name_of(contender.status), printable(contender.cause));
      auto known = std::find_if(failures.begin(), failures.end(), [&](auto& one) { return one.first == what; });
      if (known == failures.end()) {
        known = failures.insert(known, {what, {}});
      }
      known->second.push_back(fmt::format("{} {}", name_of(cell.workload), size_text(cell.size)));
    }
  }
  std::string text;
  for (const auto& [what, where] : failures) {
    text += fmt::format("  {} [{}]\n", what, fmt::join(where, ", "));
  }
  return text;
}

std::string title_of(Path path, const Results& results) {
  if (path == Path::local) {
    return "Inside a node";
  }
  if (results.link == "hosts") {
    return "Between two hosts";
  }
  return fmt::format("Between nodes ({} on this machine)",
                     results.link == "veth" ? results.plan.network.description : "loopback");
}

std::string conditions_text(const Conditions& conditions) {
  Row words;
  const auto add = [&](bool holds, std::string text) {
    if (holds) {
      words.push_back(std::move(text));
    }
  };
  add(conditions.senders > 1, fmt::format("{} senders", conditions.senders));
  add(conditions.quiet_peers > 0, fmt::format("{} quiet local peers", conditions.quiet_peers));
  add(conditions.idle_peers > 0, fmt::format("{} idle TCP peers for weft", conditions.idle_peers));
  add(conditions.rewrite, "send buffers rewritten");
  add(conditions.no_cross_memory, "cross-memory calls refused");
  add(conditions.auto_progress, "automatic progress");
  add(conditions.thread_safe, "FI_THREAD_SAFE");
  return words.empty() ? "" : fmt::format("With {}\n", fmt::join(words, ", "));
}

}  // namespace

std::string as_table(const Results& results) {
  auto text = fmt::format("weft {}, libfabric {}, {}; rounds: {} of {:g} ms\n{}", WEFT_VERSION,
                          results.libfabric_version, results.processor, results.plan.rounds,
                          results.plan.duration_seconds * 1000, conditions_text(results.plan.conditions));
  for (auto first = results.cells.begin(); first != results.cells.end();) {
    const auto last = std::find_if(first, results.cells.end(), [&](auto& cell) { return cell.path != first->path; });
    std::vector<Row> rows{row_of(*first, true)};
    std::transform(first, last, std::back_inserter(rows), [](auto& cell) { return row_of(cell, false); });
    text += fmt::format("\n{}\n{}{}", title_of(first->path, results), aligned(rows), failures_in({first, last}));
    first = last;
  }
  return text + "\nFigures are medians. Ratios are taken round by round: median (least to most).\n";
}

}  // namespace weft::cli::bench
