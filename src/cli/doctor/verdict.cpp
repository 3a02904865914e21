#include "cli/doctor/verdict.hpp"

#include <fmt/core.h>

#include <tuple>

#include "cli/doctor/words.hpp"
#include "os/error.hpp"
#include "runtime/setting_values.hpp"

namespace weft::cli::doctor {
namespace {

// The MPI, the launcher, the program's files and an idle endpoint.
constexpr uint64_t descriptors_besides_peers = 64;

void judge_descriptors(Survey& survey, size_t ranks) {
  const auto needed = ranks + descriptors_besides_peers;
  if (survey.descriptors.soft >= needed) {
    return;
  }
  const bool can_rise = survey.descriptors.hard >= needed;
  survey.findings.push_back(
      {can_rise ? Severity::warning : Severity::fault, "descriptors-low",
       fmt::format("The limit on open files is {}, and a rank needs about {} to talk to all others in a job of {}.",
                   describe_descriptors(survey.descriptors), needed, counted(ranks, "rank")),
       can_rise ? "Start the program through weft exec, which raises the limit to the hard one."
                : "Raise the hard limit for whatever starts the ranks: LimitNOFILE in the unit of slurmd or sshd, "
                  "nofile in /etc/security/limits.conf, or docker run --ulimit nofile."});
}

// With fewer ports than ranks, or a value that is no range, the ranks have found out by themselves.
void judge_ports(Survey& survey, const Report& report) try {
  const auto setting = survey.settings.find("FI_WEFT_PORT_RANGE");
  if (setting == survey.settings.end() || runtime::is_word(setting->second, "any")) {
    return;
  }
  const auto range = runtime::parse_port_range(setting->second);
  const size_t ports = range.last - range.first + 1U;
  std::map<std::string_view, size_t> ranks_of_host;
  for (const auto& host : report.hosts) {
    ++ranks_of_host[host];
  }
  size_t ranks = 0;
  for (const int rank : survey.ranks) {
    ranks = std::max(ranks, ranks_of_host[report.host_of(rank)]);
  }
  if (const size_t needed = ranks * survey.program.ports_per_rank; ranks <= ports && ports < needed) {
    const bool is_certain = survey.program.runtime != "unknown";
    survey.findings.push_back(
        {is_certain ? Severity::fault : Severity::warning, "ports-low",
         fmt::format("FI_WEFT_PORT_RANGE={} has {}, and a node with {} needs {}{}: Open MPI opens "
                     "one for messages and one for windows.",
                     setting->second, counted(ports, "port"), counted(ranks, "rank"), needed,
                     is_certain ? "" : " if the program runs Open MPI 5.0.11 or later"),
         "Widen the range, and the firewall's opening for it."});
  }
} catch (const os::Error&) {
  return;
}

void merge_findings(Report& report) {
  std::map<std::tuple<std::string, std::string, std::string>, size_t> places;
  for (const auto& survey : report.surveys) {
    for (const auto& finding : survey.findings) {
      const auto [place, is_new] = places.try_emplace({finding.id, finding.text, finding.fix}, report.findings.size());
      auto& ranks = (is_new ? report.findings.emplace_back(finding) : report.findings[place->second]).ranks;
      ranks.insert(ranks.end(), survey.ranks.begin(), survey.ranks.end());
    }
  }
}

void judge_sameness(Report& report, const char* id, std::string_view subject, const char* fix,
                    std::string (*describe)(const Survey&)) {
  const auto all = variants(report, describe);
  if (all.size() < 2) {
    return;
  }
  Finding finding{.severity = Severity::warning, .id = id, .fix = fix};
  for (const auto& odd : std::span(all).subspan(1)) {
    finding.text = fmt::format("{} differs between ranks: it is {} here, and {} in {}.", subject, odd.value,
                               all.front().value, describe_ranks(report, all.front().ranks));
    finding.ranks = odd.ranks;
    report.findings.push_back(finding);
  }
}

}  // namespace

void judge(Report& report) {
  for (auto& survey : report.surveys) {
    judge_descriptors(survey, report.hosts.size());
    judge_ports(survey, report);
  }
  merge_findings(report);
  judge_exchanges(report);
  judge_links(report);

  constexpr const char* limit_fix =
      "A rank inherits its limits from the daemon or login that starts it. Give that the same limits on every node, "
      "and restart it.";
  judge_sameness(report, "limits-differ", "The locked-memory limit", limit_fix,
                 [](const Survey& survey) { return describe_locked_memory(survey.locked_memory_bytes); });
  judge_sameness(report, "limits-differ", "The limit on open files", limit_fix,
                 [](const Survey& survey) { return describe_descriptors(survey.descriptors); });
  judge_sameness(report, "versions-differ", "The version of weft", "Install the same version on every node.",
                 [](const Survey& survey) { return survey.provider.version; });

  for (auto& finding : report.findings) {
    std::sort(finding.ranks.begin(), finding.ranks.end());
  }
  std::stable_sort(report.findings.begin(), report.findings.end(), [](const auto& one, const auto& other) {
    return std::tie(one.severity, one.id) < std::tie(other.severity, other.id);
  });
}

}  // namespace weft::cli::doctor
