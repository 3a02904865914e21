#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <string>
#include <vector>

#include "pmi/launcher.hpp"

namespace weft::cli::exec {

/// Becomes the command. If it cannot, says why and exits as a shell would, with 126 or 127.
[[noreturn]] void replace_with(const std::vector<std::string>& command);

/// Ranks that fail alike, as on a bad argument, get this long to end by themselves, each with its message and status.
inline constexpr std::chrono::seconds failure_grace{2};
/// Slurm lets a program leave out MPI_Finalize, so the other ranks get this long to finish theirs.
inline constexpr std::chrono::seconds unfinalized_grace{10};

/// For how long the ranks wait for each other to start. Launchers take longer to start larger jobs.
inline std::chrono::seconds start_limit(int ranks) { return std::chrono::seconds(60 + ranks / 10); }

/// How a process ended.
struct Ending {
  int signal = 0;  ///< Or 0 if it exited.
  int status = 0;  ///< As a shell reports it.

  std::string describe() const;
  /// Ends this process in the same way.
  [[noreturn]] void imitate() const;
};

/// Runs a program as if the launcher had started it: it gets this process's signals, and does not outlive it.
class Supervisor {
 public:
  /// Blocks all signals, which must be done before any thread is started.
  explicit Supervisor(const pmi::Launcher& launcher);

  /// Forks, and there runs `prepare` and then the command. A command that is itself a bridge is `nested`.
  void start(const std::vector<std::string>& command, bool nested, const std::function<void()>& prepare);

  /// Passes signals on until the program ends.
  Ending wait();
  /// Whether this process too got the signal, which shows that it came from outside.
  bool was_sent(int signal) const { return sigismember(&received_, signal) == 1; }

  /// Lets signals act on the calling thread as they did at the start.
  void unblock_signals() const;
  static void block_signals();

 private:
  pid_t group_signaller_;
  pid_t pid_ = 0;
  sigset_t original_mask_{};
  sigset_t received_{};
  sighandler_t original_child_handler_;
};

}  // namespace weft::cli::exec
