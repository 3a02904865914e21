#include "cli/bench/results.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace weft::cli::bench {
namespace {

double times_better(Workload workload, double figure, double rival) {
  return unit_of(workload) == "ns" ? rival / figure : figure / rival;
}

}  // namespace

Spread spread_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return {(values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2, values.front(), values.back()};
}

std::string_view unit_of(Workload workload) {
  if (workload == Workload::bandwidth) {
    return "GB/s";
  }
  return workload == Workload::rate || workload == Workload::threads ? "million/s" : "ns";
}

double figure_of(const Trial& trial, Sample sample) {
  const double per_second = static_cast<double>(sample.operations) / sample.seconds;
  if (trial.workload == Workload::bandwidth) {
    return per_second * static_cast<double>(trial.size) / 1e9;
  }
  return unit_of(trial.workload) == "ns" ? 1e9 / per_second : per_second / 1e6;
}

const Contender* best_in(const Cell& cell, Role role) {
  const Contender* best = nullptr;
  for (const auto& contender : cell.contenders) {
    if (contender.role == role && contender.status == Status::ok &&
        (best == nullptr ||
         times_better(cell.workload, spread_of(contender.figures).median, spread_of(best->figures).median) > 1)) {
      best = &contender;
    }
  }
  return best;
}

std::optional<Comparison> compare(const Cell& cell, Role role) {
  const auto* weft = best_in(cell, Role::weft);
  const auto* rival = best_in(cell, role);
  if (weft == nullptr || rival == nullptr) {
    return std::nullopt;
  }
  std::vector<double> ratios;
  for (size_t round = 0; round < weft->figures.size(); ++round) {
    ratios.push_back(times_better(cell.workload, weft->figures[round], rival->figures[round]));
  }
  return Comparison{*rival, spread_of(ratios)};
}

std::string_view name_of(Status status) {
  constexpr std::array names{"ok", "refused", "failed", "wrong-data", "crashed", "timed-out"};
  return names.at(static_cast<size_t>(status));
}

std::string size_text(uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB"};
  size_t unit = 0;
  for (; bytes % 1024 == 0 && unit + 1 < units.size(); bytes /= 1024) {
    ++unit;
  }
  return fmt::format("{} {}", bytes, units.at(unit));
}

}  // namespace weft::cli::bench
