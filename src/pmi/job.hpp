#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pmi/connection.hpp"
#include "pmi/error.hpp"
#include "pmi/launcher.hpp"

namespace weft::pmi {

/// Some rank passed the barrier of an allgather without having added to it.
struct MissingContribution : Error {
  using Error::Error;
};

/// One rank's membership of a job, whichever protocol the launcher speaks. Calls block, and throw Error.
class Job {
 public:
  struct Place {
    std::string id;  ///< The same in all ranks, and unlike that of other jobs.
    int rank = 0;
    int size = 1;
    int universe_size = 1;
    int application = 0;  ///< Which program of `a : b` this rank runs.
  };

  /// Joins the launcher's job, once in a process. With no server to join, gives a job of one rank.
  static std::unique_ptr<Job> join(const Launcher& launcher);

  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  const Place& place() const { return place_; }
  int rank() const { return place_.rank; }
  int size() const { return place_.size; }

  /// Collective, and a barrier: gives every rank's bytes, which may be any number of any value, in rank order.
  virtual std::vector<std::string> allgather(std::string_view bytes) = 0;

  /// Asks the launcher to end all ranks. Another thread may be waiting in allgather().
  void abort(int status, const std::string& reason);
  /// Collective: tells the launcher that this rank ends in good order, or it would take the exit for a crash.
  virtual void finalize() = 0;

  /// The connection to the launcher, if that is by PMI-1.
  virtual Connection* pmi1_server() { return nullptr; }

 protected:
  virtual void send_abort(int status, const std::string& reason) = 0;
  [[noreturn]] static void missing_contribution(int rank);

  Place place_;
};

std::string host_name();

/// Counts the bridges between this process and the launcher. They share the launcher's keys, and must not clash.
inline constexpr const char* depth_variable = "WEFT_PMI_DEPTH";

/// Is set for a process whose parent has joined by PMI-1 on the same socket. Slurm takes only one `init` there.
inline constexpr const char* joined_variable = "WEFT_PMI_JOINED";

/// The two kinds that Job::join() chooses from.
std::unique_ptr<Job> join_by_wire();
std::unique_ptr<Job> join_by_pmix();

}  // namespace weft::pmi
