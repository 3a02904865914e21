#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cli/inspect/snapshot.hpp"
#include "os/clock.hpp"

namespace weft::cli::inspect {

/// A process of this user's that has a weft endpoint.
struct Process {
  enum class Status : uint8_t {
    answered,
    stopped,
    silent,     ///< It did not answer in time.
    cut_short,  ///< It hung up in mid-answer.
  };

  pid_t pid = 0;  ///< 0 if it is in a pid namespace that this one cannot see.
  std::string command;
  Status status = Status::silent;
  Snapshot snapshot;  ///< Empty unless it answered.
};

/// The names of the inspection sockets in this network namespace that were made by a process which knew itself by a
/// pid that begins so.
std::vector<std::string> find_sockets(const std::string& pid_prefix = {});

/// Asks all the processes behind those sockets at once, if they are this user's and wanted. Gives them in pid order.
std::vector<Process> collect(std::span<const std::string> sockets, const std::function<bool(pid_t)>& wanted,
                             os::Duration patience);

/// Whether `pid` is `ancestor`, or was started by it at any remove.
bool descends_from(pid_t pid, pid_t ancestor);

}  // namespace weft::cli::inspect
