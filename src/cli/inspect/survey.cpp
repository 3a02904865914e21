#include "cli/inspect/survey.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <future>
#include <thread>

#include "cli/inspect/collect.hpp"
#include "os/parse.hpp"
#include "pmi/job.hpp"

namespace weft::cli::inspect {
namespace {

/// Two looks at one job.
struct Looks {
  Process asked;
  std::array<std::vector<Record>, 2> lines;
};

/// The lines of one process's census, after one for the process itself. Those of a job that it has spawned are left
/// out.
std::vector<Record> lines_of(const Process& process) {
  if (process.snapshot.endpoints.empty()) {
    return {};
  }
  Record own = process.snapshot.process;
  own.fields.insert({{"state", "answered"}, {"id", own.text("name")}});
  std::vector<Record> lines{own};
  const auto& peers = process.snapshot.endpoints.front().peers;
  std::copy_if(peers.begin(), peers.end(), std::back_inserter(lines),
               [&](const Record& peer) { return !peer.fields.contains("job") || peer.text("job") == own.text("job"); });
  return lines;
}

/// Asks the processes twice. With a `peers_patience` they ask their peers too.
std::array<std::vector<Process>, 2> look_twice(const std::vector<std::string>& sockets,
                                               const std::function<bool(pid_t)>& wanted, os::Duration patience,
                                               os::Duration peers_patience) {
  const auto look = [&] {
    return collect(sockets, wanted, patience + peers_patience,
                   fmt::format("census {}", os::milliseconds(peers_patience)));
  };
  auto first = std::async(std::launch::async, look);
  std::this_thread::sleep_for(time_between_looks);
  auto second = look();
  return {first.get(), std::move(second)};
}

void add(Looks& looks, size_t look, const Process& process) {
  const auto lines = lines_of(process);
  looks.lines[look].insert(looks.lines[look].end(), lines.begin(), lines.end());
}

bool has_seen(const Looks& looks, const Process& process) {
  const Record& own = process.snapshot.process;
  return std::any_of(looks.lines[1].begin(), looks.lines[1].end(), [&](const Record& line) {
    return line.text("name") == own.text("name") || (own.text("job") != "0" && line.text("job") == own.text("job"));
  });
}

/// One rank of each job asks all the peers that it knows. If those are not all, the others on this node do too.
std::vector<Looks> look_at_jobs(const std::function<bool(pid_t)>& wanted, os::Duration patience) {
  std::vector<Looks> jobs;
  for (const Process& process : collect(find_sockets(), wanted, patience, "census 0")) {
    const Record& own = process.snapshot.process;
    if (os::to_number(own.text("rank")).value_or(-1) < 0) {
      continue;
    }
    auto job = std::find_if(jobs.begin(), jobs.end(), [&](const Looks& looks) { return has_seen(looks, process); });
    if (job == jobs.end()) {
      job = jobs.insert(job, {process});
    } else if (const Job so_far = Job::of({}, job->lines[1]);
               so_far.ranks.size() + so_far.nameless.size() >= so_far.size) {
      continue;
    }
    for (size_t look = 0; const auto& answers : look_twice({process.socket}, wanted, patience, patience)) {
      std::for_each(answers.begin(), answers.end(), [&](const Process& answer) { add(*job, look, answer); });
      ++look;
    }
  }
  return jobs;
}

/// Two looks at what this node's ranks say of themselves, in the form of a snapshot with one endpoint for each.
std::string describe_own_node(const std::function<bool(pid_t)>& wanted, os::Duration patience) {
  std::string text;
  for (const auto& answers : look_twice(find_sockets(), wanted, patience, {})) {
    text += "endpoint\n";
    for (const Process& process : answers) {
      for (const Record& line : lines_of(process)) {
        text += "peer";
        for (const auto& [key, value] : line.fields) {
          text += fmt::format(" {}={}", key, value);
        }
        text += '\n';
      }
    }
  }
  return text;
}

void add_other_node(std::vector<Looks>& jobs, const std::string& text) {
  const Snapshot node = Snapshot::parse(text);
  for (size_t look = 0; look < std::min<size_t>(node.endpoints.size(), 2); ++look) {
    for (const Record& line : node.endpoints[look].peers) {
      for (Looks& job : jobs) {
        if (!job.lines[1].empty() && line.text("job") != "0" && job.lines[1].front().text("job") == line.text("job")) {
          job.lines[look].push_back(line);
        }
      }
    }
  }
}

}  // namespace

std::optional<std::vector<Job>> survey_jobs(const std::function<bool(pid_t)>& wanted, os::Duration patience) {
  const auto launcher = pmi::Launcher::detect();
  std::vector<std::string> nodes;
  if (launcher.kind != pmi::Launcher::Kind::none && launcher.kind != pmi::Launcher::Kind::slurm_bare) {
    const auto meeting = pmi::Job::join(launcher);
    nodes = meeting->allgather(describe_own_node(wanted, patience));
    meeting->finalize();
  }
  if (launcher.rank != 0) {
    return std::nullopt;
  }
  std::vector<Looks> all_looks = look_at_jobs(wanted, patience);
  std::for_each(nodes.begin(), nodes.end(), [&](const std::string& node) { add_other_node(all_looks, node); });
  std::vector<Job> jobs;
  for (const Looks& looks : all_looks) {
    jobs.push_back(Job::of(looks.lines[0], looks.lines[1]));
    jobs.back().command = looks.asked.command;
    jobs.back().pid = looks.asked.pid;
    jobs.back().user = looks.asked.other_user.value_or(geteuid());
  }
  return jobs;
}

}  // namespace weft::cli::inspect
