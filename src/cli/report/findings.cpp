#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "cli/report/output.hpp"

namespace weft::cli::report {
namespace {

using Sentences = std::vector<std::string>;

constexpr size_t named_max = 4;
constexpr size_t interfaces_max = 3;
// With less, weft rightly keeps to one link.
constexpr uint64_t bulk_bytes_min = uint64_t{256} << 20;

/// "rank 3", or "ranks 3, 4, 5, 6 and 12 more".
template <typename Item>
std::string name_some(std::string_view noun, const std::vector<Item>& items) {
  const auto named = std::span(items).first(std::min(items.size(), named_max));
  return fmt::format("{}{} {}{}", noun, items.size() > 1 ? "s" : "", fmt::join(named, ", "),
                     items.size() > named.size() ? fmt::format(" and {} more", items.size() - named.size()) : "");
}

template <typename Test>
std::vector<size_t> ranks_where(const JobReport& report, Test test) {
  std::vector<size_t> numbers;
  for (size_t number = 0; number < report.ranks.size(); ++number) {
    if (test(report.ranks[number])) {
      numbers.push_back(number);
    }
  }
  return numbers;
}

const std::string& host_of(const JobReport& report, size_t rank) { return report.nodes[report.ranks[rank].node].host; }

double share(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : std::min(1.0, static_cast<double>(part) / static_cast<double>(whole));
}

void tell_of_endings(const JobReport& report, Sentences& found) {
  if (const auto killed = ranks_where(report, [](const Rank& rank) { return rank.signal != 0; }); !killed.empty()) {
    found.push_back(fmt::format("Missing, killed by a signal: {}. Rank {} on {} got signal {}.",
                                name_some("rank", killed), killed[0], host_of(report, killed[0]),
                                report.ranks[killed[0]].signal));
  }
  if (const auto failed = ranks_where(report, [](const Rank& rank) { return rank.state == "failed"; });
      !failed.empty()) {
    found.push_back(fmt::format("Failed: {}. Rank {} on {} exited with status {}.", name_some("rank", failed),
                                failed[0], host_of(report, failed[0]), report.ranks[failed[0]].status));
  }
  const auto silent = ranks_where(report, [](const Rank& rank) { return rank.state == "missing" && rank.signal == 0; });
  if (!silent.empty()) {
    found.push_back(
        fmt::format("Missing, with no word of their end: {}. They were killed, could not reach rank 0, or still run. "
                    "Their counts are the last that came.",
                    name_some("rank", silent)));
  }
}

void tell_of_paths(const JobReport& report, Sentences& found) {
  if (report.paths.empty() && ranks_where(report, [](const Rank& rank) { return rank.state != "finished"; }).empty()) {
    found.emplace_back(
        "weft carried nothing. The program may use another network, or on one node MPICH's own shared memory (see weft "
        "exec --all-traffic).");
  }
  if (const auto ranks = ranks_where(report, [](const Rank& rank) { return rank.tcp_neighbour >= 0; });
      !ranks.empty()) {
    found.push_back(
        fmt::format("Ranks {} and {} went over TCP inside {}{}. Shared memory needs one user, one network namespace "
                    "and FI_WEFT_SHM=yes.",
                    ranks[0], report.ranks[ranks[0]].tcp_neighbour, host_of(report, ranks[0]),
                    ranks.size() > 2 ? fmt::format(", and {} ranks in all did so", ranks.size()) : ""));
  }
}

void tell_of_idle_links(const JobReport& report, Sentences& found) {
  std::map<std::string, std::vector<std::string>> idle;
  for (const Node& node : report.nodes) {
    const bool is_busy = std::any_of(node.links.begin(), node.links.end(), [](const auto& entry) {
      return entry.second.sent_bytes >= bulk_bytes_min || entry.second.received_bytes >= bulk_bytes_min;
    });
    for (const auto& [interface, link] : node.links) {
      if (is_busy && report.nodes.size() > 1 && link.sent_bytes == 0 && link.received_bytes == 0) {
        idle[interface].push_back(node.host);
      }
    }
  }
  for (size_t told = 0; const auto& [interface, hosts] : idle) {
    if (told++ < interfaces_max) {
      found.push_back(
          fmt::format("The link {} carried nothing on {}, while another carried much. It may be dead, slower or of no "
                      "use to the job; `weft doctor` tries it.",
                      interface, name_some("node", hosts)));
    }
  }
}

/// The count over all links, and "eth0 of n1" for the one with the most.
std::pair<uint64_t, std::string> total_and_worst(const JobReport& report, uint64_t Link::*count) {
  uint64_t total = 0;
  uint64_t most = 0;
  std::string worst;
  for (const Node& node : report.nodes) {
    for (const auto& [interface, link] : node.links) {
      total += link.*count;
      if (link.*count > most) {
        most = link.*count;
        worst = fmt::format("{} of {}", interface, node.host);
      }
    }
  }
  return {total, worst};
}

void tell_of_faults(const JobReport& report, Sentences& found) {
  // A healthy network repeats a segment now and then.
  constexpr uint64_t bytes_a_usual_loss = 1'500'000;
  const uint64_t sent = total_and_worst(report, &Link::sent_bytes).first;
  if (const auto [count, worst] = total_and_worst(report, &Link::retransmissions);
      count > 10 + sent / bytes_a_usual_loss) {
    found.push_back(fmt::format("TCP retransmitted {} segments for {} sent, the most on {}. The network drops packets.",
                                count, bytes_in_words(sent), worst));
  }
  if (const auto [count, worst] = total_and_worst(report, &Link::resumes); count != 0) {
    // Both ends count each.
    found.push_back(
        fmt::format("Connections broke and were resumed {} times, the most on {}. Nothing was lost by that.",
                    (count + 1) / 2, worst));
  }
  if (const auto [count, worst] = total_and_worst(report, &Link::damaged); count != 0) {
    found.push_back(fmt::format("{} records arrived damaged and were sent again, the most on {}.", count, worst));
  }
}

void tell_of_stragglers(const JobReport& report, Sentences& found) {
  // After a failure, everybody waits.
  if (!ranks_where(report, [](const Rank& rank) { return rank.status != 0; }).empty()) {
    return;
  }
  const auto waiting = [](const Rank& rank) { return share(rank.waiting_milliseconds, rank.milliseconds); };
  std::vector<double> shares(report.ranks.size());
  std::transform(report.ranks.begin(), report.ranks.end(), shares.begin(), waiting);
  std::sort(shares.begin(), shares.end());
  const double median = shares[shares.size() / 2];
  // One that has not used weft, or has ended early, was not waited for.
  const uint64_t longest =
      std::max_element(report.ranks.begin(), report.ranks.end(), [](const Rank& one, const Rank& other) {
        return one.milliseconds < other.milliseconds;
      })->milliseconds;
  const auto slow = ranks_where(
      report, [&](const Rank& rank) { return waiting(rank) < median / 3 && rank.milliseconds > longest / 2; });
  if (median >= 0.25 && !slow.empty()) {
    found.push_back(fmt::format(
        "The others waited for {}. Rank {} on {} waited for {:.0f}% of its time, and most ranks for {:.0f}% or more.",
        name_some("rank", slow), slow[0], host_of(report, slow[0]), 100 * waiting(report.ranks[slow[0]]),
        100 * median));
  }
}

void tell_of_unexpected(const JobReport& report, Sentences& found) {
  constexpr uint64_t messages_min = 1000;
  const auto ranks = ranks_where(report, [](const Rank& rank) {
    return rank.received >= messages_min && share(rank.unexpected, rank.received) > 0.5;
  });
  if (!ranks.empty()) {
    const Rank& first = report.ranks[ranks[0]];
    found.push_back(
        fmt::format("Most messages arrived unexpected, before their receives, at {}: {:.0f}% of {} at rank {}. Posting "
                    "receives earlier saves a copy of each.",
                    name_some("rank", ranks), 100 * share(first.unexpected, first.received), first.received, ranks[0]));
  }
}

}  // namespace

std::vector<std::string> find_findings(const JobReport& report) {
  Sentences found;
  for (const auto tell :
       {tell_of_endings, tell_of_stragglers, tell_of_paths, tell_of_faults, tell_of_idle_links, tell_of_unexpected}) {
    tell(report, found);
  }
  return found;
}

}  // namespace weft::cli::report
