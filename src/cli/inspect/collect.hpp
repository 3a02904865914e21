#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/inspect/snapshot.hpp"
#include "os/clock.hpp"

namespace weft::cli::inspect {

/// A process that has a weft endpoint.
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
  std::string socket;
  std::optional<uid_t> other_user;  ///< Whose it is, if root asks and it is not root's.
  Snapshot snapshot;                ///< Empty unless it answered.
};

/// The names of the inspection sockets in this network namespace that were made by a process which knew itself by a
/// pid that begins so.
std::vector<std::string> find_sockets(const std::string& pid_prefix = {});

/// Asks all the processes behind those sockets at once, if they are wanted, and this user's or this is root. Gives them
/// in pid order. `request` is one of runtime::Registry's. It gives up once nothing has come for `patience`.
std::vector<Process> collect(std::span<const std::string> sockets, const std::function<bool(pid_t)>& wanted,
                             os::Duration patience, std::string_view request = "snapshot");

/// Whether `pid` is `ancestor`, or was started by it at any remove.
bool descends_from(pid_t pid, pid_t ancestor);

}  // namespace weft::cli::inspect
