#include "cli/report/collector.hpp"

#include <algorithm>
#include <utility>

#include "cli/message.hpp"

namespace weft::cli::report {

using namespace std::chrono_literals;

Collector::Collector(JobReport blank, std::string path)
    : blank_(std::move(blank)),
      path_(std::move(path)),
      ranks_(blank_.ranks.size()),
      last_heard_(ranks_.size(), os::Clock::now()) {
  check_replaceable(path_);
  write_report(blank_, path_);
}

void Collector::note(RankCounts counts) {
  if (counts.number >= ranks_.size()) {
    return;
  }
  // The launcher is about to end a job whose rank has failed. Only the first few are worth a write each.
  const auto has_failed = [](const std::optional<RankCounts>& one) {
    return one && one->is_final && one->rank.state != "finished";
  };
  if (counts.is_final && counts.rank.state != "finished" &&
      std::count_if(ranks_.begin(), ranks_.end(), has_failed) < 4) {
    next_write_ = {};
  }
  has_news_ = true;
  last_heard_[counts.number] = os::Clock::now();
  ranks_[counts.number] = std::move(counts);
}

void Collector::write_if_due() {
  if (has_news_ && os::Clock::now() >= next_write_) {
    write();
  }
}

void Collector::write() {
  const os::Time start = os::Clock::now();
  JobReport report = blank_;
  std::map<std::pair<uint64_t, uint64_t>, uint64_t> cells;
  for (size_t place = 0; const size_t number : report.order()) {
    const uint64_t group = place++ / report.ranks_per_group;
    if (!ranks_[number]) {
      continue;
    }
    const RankCounts& counts = *ranks_[number];
    report.ranks[number] = counts.rank;
    for (const auto& [interface, link] : counts.links) {
      report.nodes[blank_.ranks[number].node].links[interface].add(link);
    }
    for (const auto& [name, path] : counts.paths) {
      report.paths[name].add(path);
    }
    std::transform(counts.sizes.begin(), counts.sizes.end(), report.sizes.begin(), report.sizes.begin(), std::plus());
    for (const auto& [column, bytes] : counts.row) {
      cells[{group, column}] += bytes;
    }
  }
  for (const auto& [place, bytes] : cells) {
    report.cells.push_back({place.first, place.second, bytes});
  }
  try {
    write_report(report, path_);
  } catch (const std::exception& error) {
    if (!std::exchange(has_complained_, true)) {
      say(error.what());
    }
  }
  has_news_ = false;
  next_write_ = os::Clock::now() + std::max<os::Duration>(100ms, 200 * (os::Clock::now() - start));
}

bool Collector::awaits_any(os::Duration patience) const {
  for (size_t number = 0; number < ranks_.size(); ++number) {
    if (!(ranks_[number] && ranks_[number]->is_final) && os::Clock::now() - last_heard_[number] < patience) {
      return true;
    }
  }
  return false;
}

}  // namespace weft::cli::report
