// The report as a file, and its parts on their way there.
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/report/job_report.hpp"

namespace weft::cli::report {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Path, messages, bytes, one_sided, one_sided_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Link, sent_bytes, received_bytes, connections, breaks, failovers, resumes, damaged,
                                   retransmissions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Node, host, links)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rank, node, state, status, signal, milliseconds, waiting_milliseconds, received,
                                   unexpected, tcp_neighbour)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobReport, weft_version, command, started, nodes, ranks, paths, sizes,
                                   ranks_per_group, cells)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankCounts, number, is_final, rank, links, paths, sizes, row)

namespace {

using Json = nlohmann::json;

constexpr std::string_view file_start = R"({"format":"weft-report",)";
constexpr size_t file_bytes_max = size_t{256} << 20;
constexpr int depth_max = 16;

std::string compact(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

/// At most `bytes_max` of the file, and one more if it is longer.
std::string read_start(const std::string& path, size_t bytes_max) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  for (std::array<char, 65536> piece{}; file && text.size() <= bytes_max;) {
    text.append(piece.data(), static_cast<size_t>(file.read(piece.data(), piece.size()).gcount()));
  }
  if (!file && !file.eof()) {
    throw std::runtime_error(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  }
  return text;
}

/// Also after a tool has indented it, or sorted its fields.
bool is_report(std::string_view text) { return text.find("\"weft-report\"") != std::string_view::npos; }

/// What is wrong with it, or null.
const char* find_fault(const JobReport& report) {
  if (report.ranks.empty() || report.ranks.size() > JobReport::ranks_max || report.ranks_per_group == 0 ||
      report.ranks_per_group > report.ranks.size() || report.group_count() > JobReport::groups_max) {
    return "its number of ranks does not fit ranks_per_group";
  }
  const auto is_sound = [&](const Rank& rank) {
    return rank.node < report.nodes.size() && rank.tcp_neighbour < std::ssize(report.ranks) &&
           (rank.state == "finished" || rank.state == "failed" || rank.state == "missing");
  };
  if (!std::all_of(report.ranks.begin(), report.ranks.end(), is_sound)) {
    return "a rank has a node, neighbour or state that does not exist";
  }
  const auto is_inside = [&](const Cell& cell) { return std::max(cell[0], cell[1]) < report.group_count(); };
  return std::all_of(report.cells.begin(), report.cells.end(), is_inside) ? nullptr : "a cell lies outside the job";
}

}  // namespace

void Path::add(const Path& other) {
  messages += other.messages;
  bytes += other.bytes;
  one_sided += other.one_sided;
  one_sided_bytes += other.one_sided_bytes;
}

void Link::add(const Link& other) {
  for (const auto count : {&Link::sent_bytes, &Link::received_bytes, &Link::connections, &Link::breaks,
                           &Link::failovers, &Link::resumes, &Link::damaged, &Link::retransmissions}) {
    this->*count += other.*count;
  }
}

JobReport JobReport::of(const std::vector<std::string>& hosts) {
  JobReport report{.weft_version = WEFT_VERSION, .ranks_per_group = (hosts.size() + groups_max - 1) / groups_max};
  std::map<std::string, uint32_t> nodes;
  for (const std::string& host : hosts) {
    const auto [node, is_new] = nodes.emplace(host, nodes.size());
    if (is_new) {
      report.nodes.push_back({host});
    }
    report.ranks.push_back({node->second});
  }
  return report;
}

std::vector<size_t> JobReport::order() const {
  std::vector<size_t> numbers(ranks.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::stable_sort(numbers.begin(), numbers.end(),
                   [&](size_t one, size_t other) { return ranks[one].node < ranks[other].node; });
  return numbers;
}

std::map<std::string, Link> JobReport::links_by_interface() const {
  std::map<std::string, Link> totals;
  for (const Node& node : nodes) {
    for (const auto& [interface, link] : node.links) {
      totals[interface].add(link);
    }
  }
  return totals;
}

// The format and the version come first, so that even a cut file tells them.
std::string as_json(const JobReport& report) {
  return fmt::format("{}\"version\":{},{}\n", file_start, JobReport::version, compact(report).substr(1));
}

JobReport read_report(const std::string& path) {
  const auto refusal = [&](std::string_view why) { return std::runtime_error(fmt::format("{} {}", path, why)); };
  const std::string text = read_start(path, file_bytes_max);
  if (!is_report(text) || text.size() > file_bytes_max) {
    throw refusal(text.empty()                   ? "is empty"
                  : file_start.starts_with(text) ? "is cut short"
                                                 : "is no report of weft's; `weft exec --report FILE` writes one");
  }
  try {
    const Json json = Json::parse(text, [&](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
      return depth <= depth_max ? true : throw refusal("is damaged: it is nested too deeply");
    });
    if (json.at("format") != "weft-report") {
      throw refusal("is no report of weft's; `weft exec --report FILE` writes one");
    }
    if (const int version = json.at("version"); version != JobReport::version) {
      throw refusal(fmt::format("is a report of version {}, and this weft reads version {}; use a later weft", version,
                                JobReport::version));
    }
    auto report = json.get<JobReport>();
    if (const char* const fault = find_fault(report)) {
      throw refusal(fmt::format("is damaged: {}", fault));
    }
    return report;
  } catch (const Json::parse_error& error) {
    throw refusal(error.byte > text.size() ? fmt::format("is cut short, after {} bytes", text.size())
                                           : fmt::format("is damaged at byte {}", error.byte));
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw refusal(fmt::format("is damaged:{}", what.substr(what.find(']') + 1, 200)));
  }
}

void check_replaceable(const std::string& path) {
  std::error_code absent;
  const auto status = std::filesystem::status(path, absent);
  if (exists(status) && (!is_regular_file(status) ||
                         (std::filesystem::file_size(path) != 0 && !read_start(path, 0).starts_with(file_start)))) {
    throw std::runtime_error(
        fmt::format("{} exists and is no report of weft's, so --report does not replace it", path));
  }
}

void write_report(const JobReport& report, const std::string& path) {
  std::error_code error;
  const auto target = std::filesystem::weakly_canonical(path, error);
  const auto draft = fmt::format("{}.{}.part", target.string(), getpid());
  std::ofstream file(draft, std::ios::binary);
  file << as_json(report);
  file.close();
  if (error || !file || std::rename(draft.c_str(), target.c_str()) != 0) {
    const std::string cause = error ? error.message() : std::strerror(errno);
    std::filesystem::remove(draft, error);
    throw std::runtime_error(fmt::format("cannot write the report {}: {}", path, cause));
  }
}

std::string encode(const RankCounts& counts) { return compact(counts); }

RankCounts decode(std::string_view bytes) { return Json::parse(bytes).get<RankCounts>(); }

}  // namespace weft::cli::report
