#include "cli/inspect/job.hpp"

#include <algorithm>
#include <charconv>

#include "os/parse.hpp"

namespace weft::cli::inspect {
namespace {

// A rank looks at its own polls once a second.
constexpr uint64_t away_seconds_min = 2;

bool has_answered(const Record& line) { return line.text("state") == "answered"; }

std::string host_of(const Record& line) {
  const std::string name = line.text("name");
  return line.fields.contains("name") ? name.substr(0, name.find('[')) : line.text("ip");
}

/// Who is who, as far as the lines of a census tell.
class Roster {
 public:
  explicit Roster(std::span<const Record> lines) {
    for (const Record& line : lines) {
      if (const int rank = os::to_number(line.text("rank")).value_or(-1); rank >= 0) {
        ranks_.emplace(line.text("id"), rank);
        hosts_.emplace(line.text("ip"), host_of(line));
        if (line.fields.contains("index")) {
          is_in_rank_order_ &= line.number("index") == static_cast<uint64_t>(rank);
        }
      }
    }
    for (const Record& line : lines) {
      learn_from_waits(line);
    }
    // A peer that neither answers nor has ever been connected is known only by its place in the address vector.
    for (const Record& line : lines) {
      if (const auto index = os::to_number(line.text("index")); index && is_in_rank_order_) {
        ranks_.emplace(line.text("id"), *index);
      }
    }
  }

  int rank_of(const std::string& id) const {
    const auto found = ranks_.find(id);
    return id == "0" ? Wait::any_rank : found != ranks_.end() ? found->second : Wait::unknown_rank;
  }
  std::string place_of(const Record& line) const {
    const auto found = hosts_.find(line.text("ip"));
    return line.fields.contains("name") || found == hosts_.end() ? host_of(line) : found->second;
  }

  /// A field is "KIND,RANK,IDENTITY,TAG".
  template <typename Visit>
  static void for_each_wait(const Record& line, Visit visit) {
    for (auto field = line.fields.lower_bound("w0"); field != line.fields.end() && field->first <= "w9"; ++field) {
      std::string_view rest = field->second;
      const std::string_view kind = os::take_until(rest, ',');
      const int rank = os::to_number(os::take_until(rest, ',')).value_or(-1);
      const std::string id(os::take_until(rest, ','));
      visit(kind, rank, id, rest);
    }
  }

 private:
  void learn_from_waits(const Record& line) {
    for_each_wait(line, [&](std::string_view /*kind*/, int rank, const std::string& id, std::string_view /*tag*/) {
      if (rank >= 0) {
        ranks_.emplace(id, rank);
      }
    });
  }

  std::map<std::string, int> ranks_;          ///< By the identities of endpoints.
  std::map<std::string, std::string> hosts_;  ///< By IP address.
  bool is_in_rank_order_ = true;
};

std::vector<Wait> waits_of(const Record& line, const Roster& roster) {
  std::vector<Wait> waits;
  Roster::for_each_wait(line, [&](std::string_view kind, int /*rank*/, const std::string& id, std::string_view digits) {
    uint32_t tag = 0;
    const bool has_tag = std::from_chars(digits.data(), digits.data() + digits.size(), tag, 16).ec == std::errc();
    waits.push_back({kind == "r"   ? Wait::Kind::receive
                     : kind == "s" ? Wait::Kind::send
                                   : Wait::Kind::one_sided,
                     roster.rank_of(id), has_tag ? std::optional(tag) : std::nullopt});
  });
  return waits;
}

Rank::State state_of(const Record& line, const std::map<std::string, const Record*>& earlier_lines) {
  using enum Rank::State;
  if (!has_answered(line)) {
    return line.text("state") == "stopped" ? stopped : line.text("state") == "ended" ? ended : unreachable;
  }
  if (line.number("away") >= away_seconds_min) {
    return away;
  }
  const auto earlier = earlier_lines.find(line.text("rank"));
  const auto has_changed = [&](const char* count) {
    return earlier == earlier_lines.end() || earlier->second->text(count) != line.text(count);
  };
  return has_changed("moves") ? moving : has_changed("rma") ? accessing : waiting;
}

}  // namespace

Job Job::of(std::span<const Record> first, std::span<const Record> second) {
  std::map<std::string, const Record*> earlier_lines;
  for (const Record& line : first) {
    earlier_lines.emplace(line.text("rank"), &line);
  }
  const Roster roster(second);
  Job job;
  std::map<std::string, Rank> nameless;
  // An answer outweighs the silence of another endpoint of the same rank.
  for (const bool is_answer : {true, false}) {
    for (const Record& line : second) {
      if (has_answered(line) != is_answer) {
        continue;
      }
      const Rank rank{state_of(line, earlier_lines), roster.place_of(line), line.number("away"),
                      waits_of(line, roster)};
      if (const int number = roster.rank_of(line.text("id")); number >= 0) {
        job.ranks.emplace(number, rank);
      } else if (!is_answer) {
        nameless.emplace(line.text("id"), rank);
      }
      job.size = std::max<size_t>(job.size, line.number("size"));
    }
  }
  job.size = std::max(job.size, job.ranks.empty() ? 0 : static_cast<size_t>(job.ranks.rbegin()->first) + 1);
  for (const auto& entry : nameless) {
    job.nameless.push_back(entry.second);
  }
  return job;
}

}  // namespace weft::cli::inspect
