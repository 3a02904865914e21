#include "cli/inspect/collect.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>

#include "cli/message.hpp"
#include "os/error.hpp"
#include "os/polling.hpp"
#include "os/socket.hpp"

namespace weft::cli::inspect {
namespace {

using Status = Process::Status;

// Enough for a quarter of a million peers.
constexpr size_t max_snapshot_bytes = size_t{64} << 20;
// A census asks some hundred peers at a time, and each batch may take its whole time.
constexpr int census_patiences = 32;
constexpr int max_generations = 1000;

/// The start of /proc/PID/stat. Unlike cmdline, it needs no lock that a stuck process may hold, and has no arguments,
/// among which there may be a key.
struct KernelView {
  explicit KernelView(pid_t pid) {
    std::string line;
    std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line, '\0');
    const size_t open = line.find('(');
    if (const size_t close = line.rfind(')'); close != std::string::npos) {
      command = printable(line.substr(open + 1, close - open - 1));
      std::istringstream(line.substr(close + 1)) >> state >> parent;
    }
  }

  bool stopped() const { return state == 'T' || state == 't'; }

  std::string command = "?";
  char state = '?';
  pid_t parent = 0;
};

struct Call {
  Process process;
  os::Socket socket;
  std::string received;
};

/// Empty if the process has just ended.
os::Socket dial(const std::string& name) {
  try {
    return os::Socket::connect_local(name);
  } catch (const os::Error& error) {
    if (error.code() == EMFILE || error.code() == ENFILE) {
      throw;
    }
    return {};
  }
}

/// Takes what has arrived, and hangs up at the end of the answer.
void read_more(Call& call) {
  std::array<char, 65536> buffer;
  const iovec part{buffer.data(), buffer.size()};
  const auto io = call.socket.read({&part, 1});
  call.received.append(buffer.data(), io.bytes);
  if (io.broken() || call.received.size() > max_snapshot_bytes) {
    auto snapshot = Snapshot::parse(std::exchange(call.received, {}));
    call.process.status = snapshot.complete ? Status::answered : Status::cut_short;
    call.process.snapshot = snapshot.complete ? std::move(snapshot) : Snapshot{};
    call.socket = {};
  }
}

void await_answers(std::vector<Call>& calls, os::Duration patience, int patiences_max) {
  const os::Time last_deadline = os::Clock::now() + patiences_max * patience;
  os::Time deadline = os::Clock::now() + patience;
  const os::Epoll epoll;
  size_t open = 0;
  for (size_t index = 0; index < calls.size(); ++index) {
    if (calls[index].socket) {
      epoll.add(calls[index].socket.get(), EPOLLIN, index);
      ++open;
    }
  }
  std::array<epoll_event, 64> events{};
  while (open > 0 && os::Clock::now() < deadline) {
    epoll.sleep_until(deadline);
    for (const auto& event : std::span(events).first(epoll.poll(events))) {
      auto& call = calls[event.data.u64];
      read_more(call);
      deadline = std::min(os::Clock::now() + patience, last_deadline);
      open -= call.socket ? 0 : 1;
    }
  }
}

}  // namespace

std::vector<std::string> find_sockets(const std::string& pid_prefix) {
  std::ifstream table("/proc/self/net/unix");
  if (!table) {
    os::throw_errno("read /proc/self/net/unix");
  }
  const auto prefix = "@weft-inspect-" + pid_prefix;
  std::vector<std::string> names;
  for (std::string line; std::getline(table, line);) {
    // Num RefCount Protocol Flags Type St Inode Path, where these flags mark a listener.
    std::array<std::string, 8> columns;
    std::istringstream words(line);
    for (auto& column : columns) {
      words >> column;
    }
    if (columns[3] == "00010000" && columns[7].starts_with(prefix)) {
      names.push_back(columns[7].substr(1));
    }
  }
  // The table is read in pieces, and repeats a line if it changes in between.
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::vector<Process> collect(std::span<const std::string> sockets, const std::function<bool(pid_t)>& wanted,
                             os::Duration patience, std::string_view request) {
  std::vector<Call> calls;
  for (const auto& name : sockets) {
    // Anyone can choose any name, so only the kernel's word on who listens counts.
    auto socket = dial(name);
    const auto owner = socket.neighbour();
    if (socket && (owner.same_user || geteuid() == 0) && wanted(owner.pid)) {
      socket.write(std::as_bytes(std::span(request)), {});
      const KernelView view(owner.pid);
      calls.push_back({.process = {owner.pid, view.command, view.stopped() ? Status::stopped : Status::silent, name,
                                   owner.same_user ? std::nullopt : std::optional(owner.user)},
                       .socket = view.stopped() ? os::Socket() : std::move(socket)});
    }
  }
  await_answers(calls, patience, request.starts_with("census") ? census_patiences : 1);

  std::vector<Process> processes;
  processes.reserve(calls.size());
  for (auto& call : calls) {
    processes.push_back(std::move(call.process));
  }
  std::sort(processes.begin(), processes.end(), [](const auto& one, const auto& other) { return one.pid < other.pid; });
  return processes;
}

bool descends_from(pid_t pid, pid_t ancestor) {
  for (int generation = 0; generation < max_generations && pid != 0 && pid != ancestor; ++generation) {
    pid = KernelView(pid).parent;
  }
  return pid == ancestor;
}

}  // namespace weft::cli::inspect
