#include "cli/bench/bench.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "cli/bench/results.hpp"
#include "cli/bench/testbed.hpp"
#include "cli/installation.hpp"
#include "cli/libfabric.hpp"
#include "cli/message.hpp"
#include "cli/settings.hpp"
#include "cli/system_call.hpp"
#include "os/environment.hpp"

namespace weft::cli::bench {
namespace {

/// Makes libfabric offer every provider, and as weft the one of this installation.
void prepare_libfabric() {
  ::unsetenv("FI_PROVIDER");
  unset_job_settings();
  auto folders = os::from_environment("FI_PROVIDER_PATH");
  // A leading @ is an option of the whole list.
  folders.insert(folders.starts_with('@') ? 1 : 0, provider_library().parent_path().string() + ":");
  ::setenv("FI_PROVIDER_PATH", folders.c_str(), 1);
  Libfabric::load();
  // Setting up the providers reads all of /proc/kallsyms twice in libfabric 1.17. This spares each forked run that.
  libfabric().variables();
}

std::string processor_name() {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("model name") && line.find(": ") != std::string::npos) {
      return line.substr(line.find(": ") + 2);
    }
  }
  return "unknown processor";
}

/// One line that is written over on a terminal, and elsewhere a line for each step.
class Progress {
 public:
  explicit Progress(size_t steps) : steps_(steps) {}
  ~Progress() { overwrite(""); }

  void begin(size_t round, const Cell& cell) {
    const auto line = fmt::format("[{}/{}] round {}: {} {} {}", ++begun_, steps_, round + 1, name_of(cell.path),
                                  name_of(cell.workload), size_text(cell.size));
    if (terminal_) {
      overwrite(line);
    } else {
      fmt::print(stderr, "{}\n", line);
    }
  }

 private:
  void overwrite(const std::string& line) {
    if (terminal_) {
      std::fprintf(stderr, "\r%-*s\r", static_cast<int>(std::exchange(shown_, line.size())), line.c_str());
    }
  }

  const bool terminal_ = ::isatty(STDERR_FILENO) != 0;
  const size_t steps_;
  size_t begun_ = 0;
  size_t shown_ = 0;
};

void take_turn(Contender& contender, const Testbed& testbed) {
  if (contender.status != Status::ok) {
    return;
  }
  try {
    contender.figures.push_back(figure_of(contender.trial, testbed.run(contender.trial)));
  } catch (const Failure& failure) {
    contender.status = failure.status();
    contender.cause = failure.what();
  }
}

/// The machine drifts. So a cell's contenders run back to back, a different one first in each round, and a round goes
/// through all cells: otherwise a drift would show as a step between two sizes.
void measure(std::vector<Cell>& cells, size_t rounds, const Testbed& testbed) {
  Progress progress(rounds * cells.size());
  for (size_t round = 0; round < rounds; ++round) {
    for (auto& cell : cells) {
      progress.begin(round, cell);
      for (size_t turn = 0; turn < cell.contenders.size(); ++turn) {
        take_turn(cell.contenders[(turn + round) % cell.contenders.size()], testbed);
      }
    }
  }
}

bool weft_failed(const Cell& cell) {
  return std::any_of(cell.contenders.begin(), cell.contenders.end(), [](const Contender& contender) {
    return (contender.role == Role::weft || contender.role == Role::baseline) && contender.status != Status::ok;
  });
}

}  // namespace

int run(const Options& options) {
  const Plan plan(options);
  prepare_libfabric();
  if (!options.listen.empty()) {
    serve(options.listen, plan.cpus);
    return 0;
  }
  if (plan.cpus.size() == 1) {
    say("both sides share one CPU, so the figures are mostly the scheduler's");
  }
  const Testbed testbed(options, plan.cpus);
  const auto installed = testbed.installed_providers();
  if (std::find(installed.begin(), installed.end(), "weft") == installed.end()) {
    say(fmt::format("libfabric does not offer weft from {}; `weft doctor` says why", provider_library().string()));
  }

  Results results{plan, version_text(libfabric().version()), processor_name(), testbed.link(), plan.cells(installed)};
  measure(results.cells, static_cast<size_t>(plan.rounds), testbed);
  const auto text = options.json ? as_json(results) : as_table(results);
  checked(std::fputs(text.c_str(), stdout) == EOF ? -1 : std::fflush(stdout), "cannot write the results");
  return std::any_of(results.cells.begin(), results.cells.end(), weft_failed) ? 1 : 0;
}

}  // namespace weft::cli::bench
