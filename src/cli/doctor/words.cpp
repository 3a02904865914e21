#include "cli/doctor/words.hpp"

#include <fmt/format.h>

#include <array>
#include <set>

namespace weft::cli::doctor {
namespace {

std::string describe_count(uint64_t count) { return std::to_string(count); }

std::string describe_bytes(uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024; value /= 1024) {
    ++unit;
  }
  return fmt::format("{:.4g} {}", value, units.at(unit));
}

std::string describe_limit(const Limit& limit, std::string (*describe)(uint64_t)) {
  const auto amount = [&](uint64_t value) { return value == Limit::unlimited ? "unlimited" : describe(value); };
  return amount(limit.soft) + (limit.hard != limit.soft ? fmt::format(" (hard limit {})", amount(limit.hard)) : "");
}

}  // namespace

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string list_briefly(std::span<const std::string> items, size_t most) {
  const auto shown = items.first(std::min(items.size(), most));
  return fmt::format("{}{}", fmt::join(shown, ", "),
                     items.size() > most ? fmt::format(" and {} more", items.size() - most) : "");
}

std::vector<std::string> hosts_of(const Report& report, std::span<const int> ranks) {
  std::set<std::string_view> seen;
  std::vector<std::string> hosts;
  for (const int rank : ranks) {
    if (seen.insert(report.host_of(rank)).second) {
      hosts.push_back(report.host_of(rank));
    }
  }
  return hosts;
}

std::string describe_ranks(const Report& report, std::vector<int> ranks) {
  if (ranks.size() == report.hosts.size()) {
    return "every rank";
  }
  std::sort(ranks.begin(), ranks.end());
  std::vector<std::string> runs;
  for (auto first = ranks.begin(); first != ranks.end();) {
    const auto gap = std::adjacent_find(first, ranks.end(), [](int rank, int next) { return next != rank + 1; });
    const auto last = gap == ranks.end() ? gap - 1 : gap;
    runs.push_back(first == last ? std::to_string(*first) : fmt::format("{}-{}", *first, *last));
    first = last + 1;
  }
  return fmt::format("rank{} {} on {}", ranks.size() == 1 ? "" : "s", list_briefly(runs),
                     list_briefly(hosts_of(report, ranks)));
}

std::string describe_descriptors(const Limit& limit) { return describe_limit(limit, describe_count); }

std::string describe_locked_memory(const Limit& limit) { return describe_limit(limit, describe_bytes); }

std::vector<Variant> variants(const Report& report, std::string (*describe)(const Survey&)) {
  std::map<std::string, std::vector<int>> ranks_by_value;
  for (const auto& survey : report.surveys) {
    auto& ranks = ranks_by_value[describe(survey)];
    ranks.insert(ranks.end(), survey.ranks.begin(), survey.ranks.end());
  }
  ranks_by_value.erase("");
  std::vector<Variant> all;
  all.reserve(ranks_by_value.size());
  for (auto& [value, ranks] : ranks_by_value) {
    all.push_back({value, std::move(ranks)});
  }
  std::stable_sort(all.begin(), all.end(),
                   [](const auto& one, const auto& other) { return one.ranks.size() > other.ranks.size(); });
  return all;
}

}  // namespace weft::cli::doctor
