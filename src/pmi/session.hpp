#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pmi/job.hpp"
#include "pmi/node_bus.hpp"
#include "pmi/node_map.hpp"

namespace weft::pmi {

/// A job as one rank's bridge serves it, to a program that speaks any protocol. Everything that crosses nodes is an
/// allgather of the Job. Its threads are never joined: a session lasts as long as the process, which ends by _exit.
class Session {
 public:
  struct Hooks {
    std::function<void(std::string_view)> say;
    /// Runs when the program has called its PMI's init.
    std::function<void()> on_init;
    /// Runs when the program of a rank on this node has called abort, before the launcher hears of it.
    std::function<void(int rank, int status)> on_abort;
  };

  /// What the ranks tell each other as they meet.
  struct Greeting {
    std::string from_each;   ///< One short line.
    std::string contact;     ///< Of the rank's DirectModex, if it has one.
    std::string from_first;  ///< Any text. Only that of rank 0 is sent.
  };

  /// Collective: finds out which ranks share a node, and passes on their greetings.
  Session(Job& job, Hooks hooks, const Greeting& greeting);
  const std::set<std::string>& greetings() const { return roll_.greetings; }
  const std::string& first_greeting() const { return roll_.first_greeting; }
  /// That of the first rank on the node of `rank`.
  const std::string& contact_for(int rank) const {
    return roll_.contacts.at(static_cast<size_t>(nodes_.ranks_on(nodes_.node_of(rank)).front()));
  }

  const Job::Place& place() const { return job_.place(); }
  /// Looks like Slurm's "job.step", which some clients parse.
  const std::string& name() const { return name_; }
  int application_of(int rank) const { return roll_.applications.at(static_cast<size_t>(rank)); }
  const NodeMap& nodes() const { return nodes_; }
  /// Distinct for distinct nodes.
  std::vector<std::string> node_names() const;
  int node() const { return nodes_.node_of(place().rank); }
  const std::vector<int>& local_ranks() const { return nodes_.ranks_on(node()); }
  bool leads_node() const { return local_ranks().front() == place().rank; }

  /// A value is visible to the other ranks after the next barrier.
  void put(const std::string& key, const std::string& value);
  std::optional<std::string> get(const std::string& key);
  void barrier();
  /// A node attribute also reaches the ranks of this node without a barrier.
  void put_node_attribute(const std::string& key, const std::string& value);
  std::optional<std::string> node_attribute(const std::string& key, bool wait);

  /// An allgather that ends the job if some rank has left.
  std::vector<std::string> exchange(std::string_view bytes);
  /// An allgather with one contribution a node. The node's leader calls it, and the other ranks are drawn in.
  std::vector<std::string> gather_nodes(std::string_view bytes);

  /// Calls `borrower` with the launcher's PMI-1 connection, which no allgather uses meanwhile.
  /// Does nothing if the launcher was joined by another protocol.
  void lend_launcher(const std::function<void(Connection&)>& borrower);

  /// Notes that the program of a rank of this node has called init, or finalize.
  void note_init(int rank);
  void note_finalize(int rank);
  /// Tells the user that the program asked for something that a bridge cannot give.
  void refuse(std::string_view feature) const;
  /// Likewise where an error would hang the job: Open MPI tells only one rank of a collective, and mpi4py's pools
  /// nobody.
  [[noreturn]] void refuse_and_end(std::string_view feature);
  static constexpr std::string_view spawning = "spawn (MPI_Comm_spawn)";
  static constexpr std::string_view name_service = "the name service (MPI_Publish_name, MPI_Lookup_name)";

  enum class Phase : uint8_t { unstarted, running, finalized };
  /// How far this rank's program got. Call it once the program has ended.
  Phase final_phase();
  /// Collective, in place of any other: waits until all ranks have left, or a rank that stays has ended the job.
  void leave();

  /// Ends the job, and this process, with `status`.
  [[noreturn]] void abort(int status, const std::string& reason);
  /// Like abort(), at the wish of that rank's program.
  [[noreturn]] void abort_for(int rank, int status, const std::string& reason);
  /// Like abort(), for a fault that the user has not been told of.
  [[noreturn]] void fail(const std::string& reason);
  /// Runs `work` on a thread of its own, and fails the job if it throws.
  void start_thread(std::function<void()> work);

 private:
  struct Roll {
    std::vector<std::string> node_keys;
    std::vector<std::string> bus_addresses;
    std::vector<std::string> contacts;
    std::vector<int> applications;
    std::set<std::string> greetings;
    std::string first_greeting;
  };

  Roll call_roll(const Greeting& greeting);
  void announce(const char* event, int rank);
  void listen();
  void hear(const Message& message);
  void store(const std::string& key, const std::string& value);
  std::optional<std::string> look_up(const std::string& key, bool wait);
  std::string attribute_key(const std::string& key) const;

  Job& job_;
  const Hooks hooks_;
  const std::string name_;
  NodeBus bus_;
  const Roll roll_;
  const NodeMap nodes_;

  std::recursive_mutex ending_;
  std::mutex announcing_;
  std::mutex collective_;  ///< Held through each allgather.
  std::mutex mutex_;       ///< Guards the rest.
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
  std::string unshared_values_;
  Phase phase_ = Phase::unstarted;
  std::map<int, int> runs_;    ///< How often each rank of this node has called init: a script may run several programs.
  std::vector<int> departed_;  ///< The ranks of this node that have left.
  bool echoed_ = false;
  bool bus_ended_ = false;
};

}  // namespace weft::pmi
