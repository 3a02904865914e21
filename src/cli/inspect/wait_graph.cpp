// Finds the cycles and the stragglers among the waits of a job, and puts them into words.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/inspect/job.hpp"

namespace weft::cli::inspect {
namespace {

using State = Rank::State;

constexpr size_t sentences_max = 6;
constexpr size_t steps_shown_max = 4;

std::string name_of(int rank) {
  return rank == Wait::any_rank ? "any rank" : rank < 0 ? "a process of unknown rank" : fmt::format("rank {}", rank);
}

// Open MPI gives collectives negative tags, and MPICH the bit that would be the sign.
bool is_collective(const Wait& wait) { return wait.tag > uint32_t{INT32_MAX}; }

/// The rank that is likeliest to hold up a collective, of those that are in none.
int find_absentee(const Job& job) {
  std::optional<std::pair<State, int>> found;
  for (const auto& [number, rank] : job.ranks) {
    if (rank.state < State::waiting || (rank.state == State::waiting && !rank.waits.empty() &&
                                        std::none_of(rank.waits.begin(), rank.waits.end(), is_collective))) {
      found = std::min(found.value_or(std::pair(rank.state, number)), std::pair(rank.state, number));
    }
  }
  return found ? found->second : Wait::any_rank;
}

std::string describe(const Wait& wait) {
  const std::string peer = name_of(wait.peer);
  if (wait.kind == Wait::Kind::one_sided) {
    return fmt::format("waits for a one-sided operation on {}", peer);
  }
  if (is_collective(wait)) {
    return fmt::format("waits in a collective for {}", peer);
  }
  const std::string message = wait.tag ? fmt::format("tag {}", *wait.tag) : "a message";
  return wait.kind == Wait::Kind::receive ? fmt::format("waits for {} from {}", message, peer)
                                          : fmt::format("waits for {} to receive {}", peer, message);
}

/// What a rank does that waits for no other rank. Many ranks may share the words.
std::string plight_of(const Rank& rank) {
  switch (rank.state) {
    case State::stopped:
      return "is stopped";
    case State::ended:
      return "has ended or closed its endpoint";
    case State::unreachable:
      return "cannot be reached";
    case State::away:
      return fmt::format("has not polled weft for {} s", rank.away_seconds);
    case State::accessing:
      return "makes only one-sided operations, as when it waits for a window's lock";
    case State::moving:
      return "is exchanging messages";
    case State::waiting:
      break;
  }
  return rank.waits.empty()
             ? "waits out of weft's sight, as in MPI_Finalize, a probe, MPICH's own shared memory or Open MPI's pml ob1"
             : describe(rank.waits.front());
}

class WaitGraph {
 public:
  explicit WaitGraph(const Job& job) : job_(job), absentee_(find_absentee(job)) {
    for (const auto& [number, rank] : job.ranks) {
      for (const Wait& wait : edges_of(number)) {
        waiters_[wait.peer].push_back(number);
      }
    }
  }

  /// The waits of a rank that lead to other ranks of the job.
  std::vector<Wait> edges_of(int number) const {
    const Rank& rank = job_.ranks.at(number);
    std::vector<Wait> edges;
    for (Wait wait : rank.waits) {
      // The root of a collective may take the others' messages in any order.
      wait.peer = wait.peer == Wait::any_rank && is_collective(wait) ? absentee_ : wait.peer;
      if (rank.state == State::waiting && job_.ranks.contains(wait.peer)) {
        edges.push_back(wait);
      }
    }
    return edges;
  }

  /// The ranks that wait for any of these, directly or not, nearest first. Each rank is given out only once.
  std::vector<int> claim_waiters(const std::vector<int>& targets) {
    std::vector<int> found = targets;
    claimed_.insert(targets.begin(), targets.end());
    for (size_t next = 0; next < found.size(); ++next) {
      for (const int waiter : waiters_[found[next]]) {
        if (claimed_.insert(waiter).second) {
          found.push_back(waiter);
        }
      }
    }
    return {found.begin() + std::ssize(targets), found.end()};
  }
  bool is_claimed(int rank) const { return claimed_.contains(rank); }
  bool is_awaited(int rank) const { return waiters_.contains(rank) && !waiters_.at(rank).empty(); }

  /// Follows the waits from an unclaimed rank until they come round. Empty if they end first.
  std::vector<int> cycle_from(int rank, const std::set<int>& dead_ends) const {
    std::vector<int> path;
    std::map<int, size_t> places;
    while (places.emplace(rank, path.size()).second) {
      path.push_back(rank);
      const auto edges = edges_of(rank);
      const auto onward = std::find_if(edges.begin(), edges.end(), [&](const Wait& wait) {
        return !is_claimed(wait.peer) && !dead_ends.contains(wait.peer);
      });
      if (onward == edges.end()) {
        return {};
      }
      rank = onward->peer;
    }
    path.erase(path.begin(), path.begin() + static_cast<ptrdiff_t>(places[rank]));
    std::rotate(path.begin(), std::min_element(path.begin(), path.end()), path.end());
    return path;
  }

  /// The ranks from which no waits lead to a cycle.
  std::set<int> dead_ends() {
    std::map<int, size_t> edges_left;
    std::vector<int> found;
    for (const auto& entry : job_.ranks) {
      if ((edges_left[entry.first] = edges_of(entry.first).size()) == 0) {
        found.push_back(entry.first);
      }
    }
    for (size_t next = 0; next < found.size(); ++next) {
      for (const int waiter : waiters_[found[next]]) {
        if (--edges_left[waiter] == 0) {
          found.push_back(waiter);
        }
      }
    }
    return {found.begin(), found.end()};
  }

  std::string describe_step(int from, int to) const {
    const auto edges = edges_of(from);
    return describe(*std::find_if(edges.begin(), edges.end(), [&](const Wait& wait) { return wait.peer == to; }));
  }

 private:
  const Job& job_;
  int absentee_;
  std::map<int, std::vector<int>> waiters_;
  std::set<int> claimed_;
};

std::string describe_cycle(const WaitGraph& graph, const std::vector<int>& cycle, size_t others) {
  std::string text = name_of(cycle.front());
  for (size_t step = 0; step < std::min(cycle.size(), steps_shown_max); ++step) {
    text += (step == 0 ? " " : ", which ") + graph.describe_step(cycle[step], cycle[(step + 1) % cycle.size()]);
  }
  if (cycle.size() > steps_shown_max) {
    text += fmt::format(", and so on round a cycle of {} ranks", cycle.size());
  }
  return others == 0 ? text
                     : fmt::format("{}; {} more {} for them", text, others, others == 1 ? "rank waits" : "ranks wait");
}

/// `ends` are alike, and wait for no other rank.
std::string describe_stragglers(const Job& job, WaitGraph& graph, const std::vector<int>& ends) {
  const std::vector<int> waiters = graph.claim_waiters(ends);
  const Rank& first = job.ranks.at(ends.front());
  std::string text = fmt::format("rank {} on {}", ends.front(), first.host);
  if (waiters.size() == 1 && ends.size() == 1) {
    text = fmt::format("rank {} {}; {}", waiters.front(), graph.describe_step(waiters.front(), ends.front()), text);
  } else if (!waiters.empty()) {
    text = fmt::format("{} {} for {}{}, which", waiters.size(), waiters.size() == 1 ? "rank waits" : "ranks wait",
                       ends.size() > 1 ? "ranks such as " : "", text);
  }
  text += " " + plight_of(first);
  if (ends.size() > 1) {
    const auto named = std::span(ends).subspan(1, std::min(ends.size() - 1, steps_shown_max));
    text +=
        fmt::format("; likewise {} {}{}", named.size() == 1 ? "rank" : "ranks", fmt::join(named, ", "),
                    ends.size() - 1 > named.size() ? fmt::format(" and {} more", ends.size() - 1 - named.size()) : "");
  }
  return text;
}

}  // namespace

std::vector<std::string> explain_waits(const Job& job) {
  WaitGraph graph(job);
  // The ranks that wait for no other, by state and then with those first that somebody waits for.
  std::map<std::tuple<State, bool, bool>, std::vector<int>> ends;
  for (const auto& [number, rank] : job.ranks) {
    if (graph.edges_of(number).empty()) {
      ends[{rank.state, !graph.is_awaited(number), rank.state == State::waiting && rank.waits.empty()}].push_back(
          number);
    }
  }
  std::vector<std::string> sentences;
  const auto tell_of_ends = [&](State first, State last) {
    for (const auto& [kind, ranks] : ends) {
      if (std::get<State>(kind) >= first && std::get<State>(kind) <= last) {
        sentences.push_back(describe_stragglers(job, graph, ranks));
      }
    }
  };
  tell_of_ends(State::stopped, State::unreachable);
  if (!job.nameless.empty()) {
    const Rank& first = job.nameless.front();
    sentences.push_back(fmt::format(
        "a process of unknown rank on {} {}{}", first.host, plight_of(first),
        job.nameless.size() > 1 ? fmt::format(", and {} more endpoints do not answer", job.nameless.size() - 1) : ""));
  }
  const std::set<int> dead_ends = graph.dead_ends();
  for (const auto& entry : job.ranks) {
    if (graph.is_claimed(entry.first) || dead_ends.contains(entry.first)) {
      continue;
    }
    if (const auto cycle = graph.cycle_from(entry.first, dead_ends); !cycle.empty()) {
      sentences.push_back(describe_cycle(graph, cycle, graph.claim_waiters(cycle).size()));
    }
  }
  tell_of_ends(State::away, State::moving);
  if (sentences.size() > sentences_max) {
    const size_t more = sentences.size() - sentences_max + 1;
    sentences.resize(sentences_max - 1);
    sentences.push_back(fmt::format("and {} more such findings", more));
  }
  return sentences;
}

}  // namespace weft::cli::inspect
