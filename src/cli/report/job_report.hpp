#pragma once

// What a report file holds. The members' names are those of its fields, which docs/reports.md describes.

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace weft::cli::report {

struct Path {
  uint64_t messages = 0;
  uint64_t bytes = 0;
  uint64_t one_sided = 0;  ///< These two are counted at both ends.
  uint64_t one_sided_bytes = 0;

  void add(const Path& other);
};

/// One interface of one node.
struct Link {
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t connections = 0;
  uint64_t breaks = 0;
  uint64_t failovers = 0;
  uint64_t resumes = 0;
  uint64_t damaged = 0;
  uint64_t retransmissions = 0;

  void add(const Link& other);
};

struct Node {
  std::string host;
  std::map<std::string, Link> links;
};

struct Rank {
  uint32_t node = 0;
  std::string state = "missing";  ///< Or "finished" or "failed".
  int status = 0;
  int signal = 0;  ///< That killed it, if that is known.
  uint64_t milliseconds = 0;
  uint64_t waiting_milliseconds = 0;
  uint64_t received = 0;
  uint64_t unexpected = 0;
  int tcp_neighbour = -1;  ///< A rank of the same node that it has reached over TCP.
};

/// Sent messages of up to 64 bytes, 256 bytes and so on to 4 MiB, and of more.
using Sizes = std::array<uint64_t, 10>;
/// The sender's group of ranks, the receiver's, and the bytes.
using Cell = std::array<uint64_t, 3>;

struct JobReport {
  static constexpr int version = 1;
  static constexpr size_t groups_max = 256;
  static constexpr size_t ranks_max = size_t{1} << 18;

  std::string weft_version;
  std::string command;
  std::string started;
  std::vector<Node> nodes;
  std::vector<Rank> ranks;
  std::map<std::string, Path> paths;
  Sizes sizes{};
  size_t ranks_per_group = 1;
  std::vector<Cell> cells;

  /// A job whose ranks run on these hosts, and have not reported yet.
  static JobReport of(const std::vector<std::string>& hosts);
  /// The ranks by node, and within a node by number. Each run of ranks_per_group of those is one group.
  std::vector<size_t> order() const;
  size_t group_count() const { return (ranks.size() + ranks_per_group - 1) / ranks_per_group; }
  std::map<std::string, Link> links_by_interface() const;
};

/// One rank's share of a report.
struct RankCounts {
  size_t number = 0;
  bool is_final = false;
  Rank rank;
  std::map<std::string, Link> links;
  std::map<std::string, Path> paths;
  Sizes sizes{};
  std::map<uint64_t, uint64_t> row;  ///< Bytes by the receiver's group.
};

/// Throws, with words for the user, unless the file is a whole report that this release can read.
JobReport read_report(const std::string& path);
/// Replaces the file in one step, so that it is whole whenever the job is killed.
void write_report(const JobReport& report, const std::string& path);
/// Throws if writing a report there would destroy anything but an earlier one.
void check_replaceable(const std::string& path);
std::string as_json(const JobReport& report);

/// For the way to the collector. decode() throws for anything else.
std::string encode(const RankCounts& counts);
RankCounts decode(std::string_view bytes);

}  // namespace weft::cli::report
