#pragma once

// What the doctor finds out. The members' names are those of the JSON fields, unless json.cpp says otherwise.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

namespace weft::cli::doctor {

enum class Severity : uint8_t {
  fault,    ///< The job will not run, or not on weft, as it was started.
  warning,  ///< It will run, but something may go wrong.
  note,     ///< It could run faster.
};

struct Finding {
  Severity severity = Severity::fault;
  std::string id;
  std::string text;
  std::string fix;
  std::vector<int> ranks;  ///< Empty if it is about the job as a whole.
};

struct Library {
  std::string path;  ///< Empty if it did not load.
  std::string version;
};

struct Limit {
  static constexpr uint64_t unlimited = std::numeric_limits<uint64_t>::max();

  uint64_t soft = 0;
  uint64_t hard = 0;
};

struct Interface {
  std::string name;
  std::string address;
  uint32_t megabits_per_second = 0;
  int mtu_bytes = 0;
};

struct ProgramFacts {
  std::string path;  ///< Empty if none was named or found.
  std::string runtime;
  std::string protocol;
  std::string libfabric_support;
  unsigned ports_per_rank = 1;
  std::string open_mpi_path;  ///< The components that `weft exec` gives Open MPI, and why. Empty for another MPI.
};

/// What a rank sees from the inside. Most ranks of a node see the same, and share one.
struct Survey {
  std::vector<int> ranks;
  Library libfabric;
  Library provider;
  std::map<std::string, std::string> settings;
  std::map<std::string, std::string> setting_sources;  ///< For those of weft.
  std::vector<Interface> interfaces;
  std::vector<std::string> rdma_devices;
  bool cross_memory = false;
  Limit descriptors;
  Limit locked_memory_bytes;
  ProgramFacts program;
  std::vector<Finding> findings;
};

/// One rank's call to another, over a connection that it dialled itself.
struct Exchange {
  enum class Outcome : uint8_t {
    ok,
    unreachable,
    refused,  ///< The peer is there, and does not accept this rank's key.
    broken,   ///< Small transfers arrived and a large one did not.
  };

  int from = 0;
  int to = 0;
  Outcome outcome = Outcome::unreachable;
  std::string path;
  std::string address;
  double latency_microseconds = 0;
  std::string error;
};

/// An address by which a node may reach others.
struct LinkEnd {
  std::string interface;
  std::string address;
  unsigned prefix_bits = 0;
  int mtu_bytes = 0;
  bool up = false;
};

/// Two nodes' interfaces that ought to reach each other, and how a call from one rank to another fared on them.
struct Link {
  int from = 0;
  int to = 0;
  LinkEnd from_end;
  LinkEnd to_end;
  Exchange::Outcome outcome = Exchange::Outcome::unreachable;
  std::string error;

  bool is_up() const { return from_end.up && to_end.up; }
};

/// Where a rank answers calls on its links, by address.
using Ports = std::map<std::string, uint16_t>;

/// What a rank tells the others before the exchanges. It holds a secret, so its address is never printed.
struct Card {
  std::string host;
  uint64_t survey_digest = 0;
  std::string endpoint_id;
  std::string address;  ///< Empty if weft did not start.
  std::vector<LinkEnd> link_ends;
};

/// What a rank tells the others afterwards.
struct Results {
  std::vector<Survey> survey;  ///< One, or none if a lower rank sends the same.
  std::vector<Exchange> exchanges;
  std::vector<Finding> findings;  ///< Those that came too late for the survey.
};

struct Report {
  std::string launcher;
  std::string launcher_protocols;
  std::vector<std::string> hosts;  ///< By rank.
  std::vector<Survey> surveys;
  std::vector<Exchange> exchanges;
  std::vector<Link> links;
  std::vector<Finding> findings;  ///< Worst first.
  std::string launch_line;

  const std::string& host_of(int rank) const { return hosts.at(static_cast<size_t>(rank)); }
  bool crosses_nodes(const Exchange& exchange) const { return host_of(exchange.from) != host_of(exchange.to); }
  size_t count(Severity severity) const {
    return std::count_if(findings.begin(), findings.end(), [&](const auto& each) { return each.severity == severity; });
  }
};

std::string as_text(const Report& report);
std::string as_json(const Report& report);

/// For the way between processes. They exist for Survey, Card, Results, Ports and vectors of Card, Exchange and Link.
template <typename Value>
std::string encode(const Value& value);
template <typename Value>
Value decode(const std::string& bytes);

}  // namespace weft::cli::doctor
