#include "cli/report/rank_counts.hpp"

#include "os/parse.hpp"

namespace weft::cli::report {

RankCounter::RankCounter(const JobReport& job, size_t rank) : rank_(rank), groups_(job.ranks.size()) {
  for (size_t place = 0; const size_t number : job.order()) {
    nodes_.push_back(job.ranks[place].node);
    groups_[number] = place++ / job.ranks_per_group;
  }
}

void RankCounter::note(const inspect::Snapshot& snapshot) {
  waiting_milliseconds_[snapshot.process.number("pid")] = snapshot.process.number("waiting_ms");
  for (const inspect::Endpoint& endpoint : snapshot.endpoints) {
    endpoints_[endpoint.own.text("id")] = endpoint;
  }
}

void RankCounter::add(const inspect::Endpoint& endpoint, RankCounts& counts) const {
  counts.rank.received += endpoint.own.number("received");
  counts.rank.unexpected += endpoint.own.number("unexpected");
  for (size_t index = 1; index < counts.sizes.size(); ++index) {
    const uint64_t messages = endpoint.own.number("size" + std::to_string(index));
    counts.sizes[index] += messages;
    counts.sizes[0] -= messages;
  }
  for (const inspect::Record& peer : endpoint.peers) {
    const Path traffic{peer.number("messages"), peer.number("bytes"), peer.number("one_sided"),
                       peer.number("one_sided_bytes")};
    counts.paths[peer.text("path")].add(traffic);
    counts.sizes[0] += traffic.messages;
    const int rank = os::to_number(peer.text("rank")).value_or(-1);
    if (const auto index = static_cast<size_t>(rank); index < groups_.size()) {
      counts.row[groups_[index]] += traffic.bytes + traffic.one_sided_bytes;
      counts.rank.tcp_neighbour = peer.text("path") == "tcp" && nodes_[index] == nodes_[rank_] && index != rank_
                                      ? rank
                                      : counts.rank.tcp_neighbour;
    }
  }
  for (const inspect::Record& link : endpoint.links) {
    counts.links[link.text("interface")].add(
        {link.number("sent_bytes"), link.number("received_bytes"), link.number("connections"), link.number("breaks"),
         link.number("failovers"), link.number("resumes"), link.number("damaged"), link.number("retransmissions")});
  }
}

RankCounts RankCounter::counts() const {
  RankCounts counts{.number = rank_, .rank = {.node = nodes_[rank_]}};
  for (const auto& entry : endpoints_) {
    add(entry.second, counts);
  }
  for (const auto& entry : waiting_milliseconds_) {
    counts.rank.waiting_milliseconds += entry.second;
  }
  return counts;
}

}  // namespace weft::cli::report
