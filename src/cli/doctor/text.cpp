// The report for people. Its length does not grow with the job.

#include <fmt/core.h>

#include <array>
#include <numeric>
#include <utility>

#include "cli/doctor/words.hpp"
#include "cli/message.hpp"

namespace weft::cli::doctor {
namespace {

constexpr size_t max_variants = 2;
constexpr size_t max_exchanges = 6;
constexpr size_t max_findings_of_a_kind = 3;

std::string row(std::string_view label, std::string_view value) {
  return fmt::format("{:<12}{}\n", label, printable(value));
}

std::string rows(const Report& report, std::string_view label, std::string (*describe)(const Survey&)) {
  const auto all = variants(report, describe);
  std::string text;
  for (const auto& variant : std::span(all).first(std::min(all.size(), max_variants))) {
    const bool everywhere = variant.ranks.size() == report.hosts.size();
    text += row(std::exchange(label, ""),
                variant.value + (everywhere ? "" : " [" + describe_ranks(report, variant.ranks) + "]"));
  }
  return all.size() > max_variants ? text + row("", "and " + counted(all.size() - max_variants, "other")) : text;
}

std::string describe_job(const Report& report) {
  std::vector<int> ranks(report.hosts.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  const auto nodes = hosts_of(report, ranks);
  return fmt::format("{} on {}: {}", counted(ranks.size(), "rank"), counted(nodes.size(), "node"), list_briefly(nodes));
}

std::string describe_program(const Survey& survey) {
  const auto& program = survey.program;
  if (program.path.empty()) {
    return {};
  }
  if (program.runtime == "unknown") {
    return fmt::format("{}: its file shows no MPI, so weft exec will serve it every PMI", program.path);
  }
  return fmt::format("{}: {}, speaks {}, libfabric support: {}", program.path, program.runtime, program.protocol,
                     program.libfabric_support);
}

std::string describe_library(const Library& library) {
  return library.path.empty() ? "not working" : fmt::format("{}, {}", library.version, library.path);
}

std::string describe_settings(const Survey& survey) {
  std::vector<std::string> settings;
  for (const auto& [name, value] : survey.settings) {
    const auto source = survey.setting_sources.find(name);
    settings.push_back(fmt::format("{}={} ({})", name, value,
                                   source != survey.setting_sources.end() ? source->second : "environment"));
  }
  return list_briefly(settings, settings.size());
}

// Addresses differ from node to node, so they are left to the exchanges.
std::string describe_interfaces(const Survey& survey) {
  std::vector<std::string> interfaces;
  for (const auto& interface : survey.interfaces) {
    const auto speed = interface.megabits_per_second;
    auto text = fmt::format("{} ({}MTU {})", interface.name, speed != 0 ? fmt::format("{:g} Gb/s, ", speed / 1e3) : "",
                            interface.mtu_bytes);
    if (std::find(interfaces.begin(), interfaces.end(), text) == interfaces.end()) {
      interfaces.push_back(std::move(text));
    }
  }
  return interfaces.empty() ? "loopback only" : list_briefly(interfaces);
}

std::string describe_limits(const Survey& survey) {
  return fmt::format("open files {}, locked memory {}", describe_descriptors(survey.descriptors),
                     describe_locked_memory(survey.locked_memory_bytes));
}

std::string summarize(const std::vector<Exchange>& slowest_first, size_t failed) {
  std::map<std::string, size_t> paths;
  for (const auto& exchange : slowest_first) {
    ++paths[exchange.path];
  }
  std::vector<std::string> parts;
  if (failed != 0) {
    parts.push_back(counted(failed, "exchange") + " FAILED");
  }
  for (const auto& [path, count] : paths) {
    parts.push_back(fmt::format("{} over {}", counted(count, "exchange"), path));
  }
  if (!slowest_first.empty()) {
    parts.push_back(
        fmt::format("median latency {:.1f} us", slowest_first[slowest_first.size() / 2].latency_microseconds));
  }
  return list_briefly(parts, parts.size());
}

/// A summary, and then the slowest of the exchanges that used TCP.
std::string exchange_rows(const Report& report, std::string_view label, bool between_nodes) {
  std::vector<Exchange> good;
  size_t failed = 0;
  for (const auto& exchange : report.exchanges) {
    if (report.crosses_nodes(exchange) == between_nodes) {
      exchange.outcome == Exchange::Outcome::ok ? good.push_back(exchange) : void(++failed);
    }
  }
  if (good.empty() && failed == 0) {
    return {};
  }
  std::sort(good.begin(), good.end(),
            [](const auto& one, const auto& other) { return one.latency_microseconds > other.latency_microseconds; });
  auto text = row(label, summarize(good, failed));
  std::erase_if(good, [&](const auto& exchange) { return !between_nodes && exchange.path != "tcp"; });
  const auto name = [&](int rank) { return between_nodes ? report.host_of(rank) : fmt::format("rank {}", rank); };
  const bool too_many = good.size() > max_exchanges;
  for (const auto& exchange : std::span(good).first(too_many ? max_exchanges / 2 : good.size())) {
    text += row("", fmt::format("{}{} -> {}: {}{}, {:.1f} us", too_many ? "slowest: " : "", name(exchange.from),
                                name(exchange.to), exchange.path,
                                exchange.address.empty() ? "" : " " + exchange.address, exchange.latency_microseconds));
  }
  return text;
}

std::string link_row(const Report& report) {
  std::map<std::string, std::pair<size_t, size_t>> passed_and_tried;
  for (const auto& link : report.links) {
    auto& [passed, tried] = passed_and_tried[link.from_end.interface];
    passed += link.outcome == Exchange::Outcome::ok ? 1 : 0;
    ++tried;
  }
  std::vector<std::string> parts;
  parts.reserve(passed_and_tried.size());
  for (const auto& [interface, counts] : passed_and_tried) {
    parts.push_back(fmt::format("{} passed {} of {}", interface, counts.first, counted(counts.second, "trial")));
  }
  return parts.empty() ? "" : row("links", list_briefly(parts));
}

std::string finding_rows(const Report& report) {
  constexpr std::array labels{"FAULT", "warning", "note"};
  std::string text;
  std::map<std::string, size_t> counts;
  for (const auto& finding : report.findings) {
    if (++counts[finding.id] <= max_findings_of_a_kind) {
      const bool placed = !finding.ranks.empty() && report.hosts.size() > 1;
      text += "\n" + row(labels.at(static_cast<size_t>(finding.severity)), finding.text) +
              (placed ? row("  where", describe_ranks(report, finding.ranks)) : "") + row("  fix", finding.fix);
    }
  }
  for (const auto& [id, count] : counts) {
    if (count > max_findings_of_a_kind) {
      text += fmt::format("\n{} more of the kind {}; --json lists them all.\n", count - max_findings_of_a_kind, id);
    }
  }
  return text;
}

std::string conclusion(const Report& report) {
  const size_t faults = report.count(Severity::fault);
  const size_t warnings = report.count(Severity::warning);
  return fmt::format("\n{}{} found.\n", faults == 0 ? "No faults" : counted(faults, "fault"),
                     warnings == 0 ? "" : " and " + counted(warnings, "warning"));
}

}  // namespace

std::string as_text(const Report& report) {
  const bool launched = report.launcher != "no launcher";
  return row("job", describe_job(report)) +
         row("launcher", launched ? report.launcher + ", offers " + report.launcher_protocols : "none") +
         rows(report, "program", describe_program) +
         rows(report, "Open MPI", [](const Survey& survey) { return survey.program.open_mpi_path; }) +
         rows(report, "libfabric", [](const Survey& survey) { return describe_library(survey.libfabric); }) +
         rows(report, "weft", [](const Survey& survey) { return describe_library(survey.provider); }) +
         rows(report, "settings", describe_settings) + rows(report, "interfaces", describe_interfaces) +
         rows(report, "memory",
              [](const Survey& survey) -> std::string {
                return survey.cross_memory ? "cross-memory access allowed" : "no cross-memory access";
              }) +
         rows(report, "limits", describe_limits) + exchange_rows(report, "in a node", false) +
         exchange_rows(report, "network", true) + link_row(report) + row("launch", report.launch_line) +
         finding_rows(report) + conclusion(report);
}

}  // namespace weft::cli::doctor
