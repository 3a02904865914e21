// The command line of every verb. CLI11 is slow to compile, so no other file includes it.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdio>
#include <exception>
#include <functional>
#include <memory>

#include "cli/bench/bench.hpp"
#include "cli/bench/network.hpp"
#include "cli/doctor/doctor.hpp"
#include "cli/env.hpp"
#include "cli/exec/exec.hpp"
#include "cli/inspect/inspect.hpp"
#include "cli/message.hpp"
#include "cli/report/report.hpp"
#include "os/parse.hpp"
#include "os/quantity.hpp"

namespace weft::cli {
namespace {

constexpr int usage_status = 2;

/// What to run once the command line has been parsed.
using Action = std::function<int()>;

/// Adds a verb, whose `run(const Options&)` becomes the action if it is chosen.
template <typename Options>
std::pair<CLI::App*, Options*> add_verb(CLI::App& app, Action& action, const char* name, const char* summary,
                                        const std::string& examples) {
  auto options = std::make_shared<Options>();
  auto* verb = app.add_subcommand(name, summary)->footer("Examples:\n" + examples);
  verb->callback([&action, options] { action = [options] { return run(*options); }; });
  return {verb, options.get()};
}

/// The value of an option, or a refusal that says which part of it is wrong.
double value_of(const os::Quantity& quantity, const std::string& text, const char* example, const char* units) {
  if (quantity.fault == os::Quantity::Fault::no_number) {
    throw CLI::ValidationError('"' + text + "\" does not start with a number: give " + example);
  }
  if (quantity.fault == os::Quantity::Fault::unknown_unit) {
    throw CLI::ValidationError('"' + text + "\" has an unknown unit: give " + units);
  }
  return quantity.value;
}

/// A time in seconds, whose range the verb checks. A bare s or ms is one of that unit.
std::string to_seconds(const std::string& time) {
  const os::Quantity seconds = os::parse_seconds(os::is_one_of(os::trim(time), {"s", "ms"}) ? "1" + time : time);
  return fmt::format("{}", value_of(seconds, time, "a time such as 2, 0.5s or 50ms", "s or ms"));
}

/// A size in bytes, whose range the plan checks.
std::string to_bytes(const std::string& size) {
  const os::Quantity quantity = os::parse_bytes(size);
  const double bytes = value_of(quantity, size, "a size such as 8, 1.5K or 1MiB", "B, K, M or G, also as KB or KiB");
  if (quantity.factor == 1 && bytes != std::round(bytes)) {
    throw CLI::ValidationError('"' + size + "\" is not a whole number of bytes: is its unit missing?");
  }
  return std::to_string(std::llround(std::clamp(bytes, 0.0, static_cast<double>(bench::max_size + 1))));
}

void add_selection(CLI::App& verb, Selection& selection) {
  verb.add_flag("--all-traffic", selection.all_traffic,
                "Carry MPICH's traffic inside a node too; MPICH then sees each rank as a node");
  verb.add_option("--as", selection.alias, "Go by another provider's name, for programs that hard-code it")
      ->transform(CLI::IsMember({"gni", "tcp"}, CLI::ignore_case));
  verb.add_flag("--explain", selection.explain, "Say which hint weft cannot meet when fi_getinfo finds nothing");
}

/// Adds PROGRAM, after which every word is the program's.
CLI::Option* add_command(CLI::App& verb, std::vector<std::string>& command, const char* help, char** end_of_arguments) {
  auto* program = verb.add_option("PROGRAM", command, help);
  verb.positionals_at_end();
  // CLI11 would split an argument like [1,2] into a list, so the words are taken as they were typed.
  verb.parse_complete_callback([&order = verb.parse_order(), &command, program, end_of_arguments] {
    command.assign(end_of_arguments - std::count(order.begin(), order.end(), program), end_of_arguments);
  });
  return program;
}

void add_exec(CLI::App& app, Action& action, char** end_of_arguments) {
  auto [verb, options] =
      add_verb<exec::Options>(app, action, "exec", "Run a program on weft, under any launcher or none",
                              "  mpirun -n 4 weft exec ./app\n"
                              "  srun --mpi=pmi2 weft exec python3 app.py --size 100\n"
                              "  prterun -n 4 weft exec --keep-provider ./mpich-app");
  add_selection(*verb, options->selection);
  verb->add_flag("--keep-provider", options->keep_provider, "Only join program and launcher; do not select weft")
      ->excludes("--all-traffic", "--as", "--explain");
  verb->add_option("--pmi", options->pmi, "What to serve the program; none leaves it to the launcher")
      ->transform(CLI::IsMember({"auto", "none", "pmi1", "pmi2", "pmix", "all"}, CLI::ignore_case))
      ->capture_default_str();
  verb->add_option("--report", options->report, "Write what the whole job has sent to this file, for `weft report`")
      ->type_name("FILE")
      ->excludes("--keep-provider");
  add_command(*verb, options->command, "The program and its arguments", end_of_arguments)->required();
}

void add_env(CLI::App& app, Action& action, char** end_of_arguments) {
  auto [verb, options] = add_verb<env::Options>(app, action, "env", "Print the settings that select weft, for a shell",
                                                "  eval \"$(weft env)\"\n"
                                                "  eval \"$(weft env ./app)\"\n"
                                                "  weft env --shell fish | source");
  verb->add_option("--shell", options->shell,
                   "The language: that of a shell, of Slurm's task prolog or of a module file")
      ->transform(CLI::IsMember({"sh", "csh", "fish", "slurm", "module"}, CLI::ignore_case))
      ->capture_default_str();
  add_selection(*verb, options->selection);
  add_command(*verb, options->command, "The program to suit the settings to; it is never run", end_of_arguments);
}

void add_bench_conditions(CLI::App& verb, bench::Conditions& conditions) {
  verb.option_defaults()->group("Conditions");
  verb.add_flag("--rewrite", conditions.rewrite, "Write the whole send buffer before each send");
  verb.add_flag("--no-cross-memory", conditions.no_cross_memory, "Refuse process_vm_readv and writev, by seccomp");
  verb.add_option("--senders", conditions.senders, "Send to one receiver from this many processes")
      ->check(CLI::Range(1U, bench::max_senders).description(""));
  verb.add_option("--quiet-peers", conditions.quiet_peers, "Connect this many silent endpoints on the same node")
      ->check(CLI::Range(0U, bench::max_bystanders).description(""));
  verb.add_option("--idle-peers", conditions.idle_peers, "Connect this many silent endpoints on the other node")
      ->check(CLI::Range(0U, bench::max_bystanders).description(""));
  verb.add_flag("--auto-progress", conditions.auto_progress, "Ask for FI_PROGRESS_AUTO");
  verb.add_flag("--thread-safe", conditions.thread_safe, "Ask for FI_THREAD_SAFE");
}

std::vector<std::string> network_names() {
  std::vector<std::string> names;
  names.reserve(bench::shaped_networks.size());
  for (const auto& network : bench::shaped_networks) {
    names.emplace_back(network.name);
  }
  return names;
}

void add_bench(CLI::App& app, Action& action) {
  auto [verb, options] =
      add_verb<bench::Options>(app, action, "bench", "Measure weft beside the other providers and the machine's limits",
                               "  weft bench --quick\n"
                               "  weft bench --path local --workload bandwidth --size 64K,1M\n"
                               "  weft bench --sweep --json >sweep.json\n"
                               "  weft bench --network two-links\n"
                               "  weft bench --listen node2     (on node2)\n"
                               "  weft bench --connect node2    (on node1)");
  verb->add_option("--workload", options->workloads, "latency, rate, bandwidth, put, get, fetch-add, matching, threads")
      ->delimiter(',');
  verb->add_option("--provider", options->providers, "Providers by name, or all")->delimiter(',');
  verb->add_option("--path", options->paths, "local (inside a node), network (between nodes)")->delimiter(',');
  verb->add_option("--size", options->sizes, "Message sizes, such as 8,1.5K,1MiB")
      ->delimiter(',')
      ->transform(to_bytes)
      ->type_name("SIZE");
  verb->add_flag("--sweep", options->sweep, "Every power of two from 1 byte to 64 MiB")->excludes("--size");
  verb->add_flag("--quick", options->quick, "A short comparison, in about 10 seconds");
  verb->add_flag("--no-limits", options->no_limits, "Leave out the bare limits");
  verb->add_option("--rounds", options->rounds, "Runs of each provider (5)")
      ->check(CLI::Range(1, 1000).description(""));
  verb->add_option("--duration", options->duration_seconds, "Timed length of a run, in s or ms (50ms)")
      ->transform(to_seconds)
      ->type_name("TIME");
  verb->add_option("--timeout", options->timeout_seconds, "Further time until a run counts as hung (10s)")
      ->transform(to_seconds)
      ->type_name("TIME");
  verb->add_option("--cpus", options->cpus, "The CPU of each side, such as 2,6")->delimiter(',');
  verb->add_flag("--json", options->json, "Print JSON in place of the table");
  verb->add_option("--connect", options->connect, "Use the listener at HOST[:PORT] as the other node");
  verb->add_option("--network", options->network, "Join the two nodes by shaped links")
      ->transform(CLI::IsMember(network_names(), CLI::ignore_case))
      ->excludes("--connect");
  auto* listen = verb->add_option("--listen", options->listen, "Be the other node, on this host's HOST[:PORT]");
  add_bench_conditions(*verb, options->conditions);
  // Not excludes(), which would repeat itself on every line of the help.
  verb->parse_complete_callback([verb = verb, listen] {
    for (const auto* option : verb->parse_order()) {
      if (listen->count() > 0 && option != listen && !option->check_lname("cpus")) {
        throw CLI::ValidationError(option->get_name() + " belongs on the side that has --connect");
      }
    }
  });
}

void add_diagnosis_options(CLI::App& verb, double& timeout_seconds, const char* timeout_help, bool& json) {
  verb.add_option("--timeout", timeout_seconds, timeout_help)
      ->transform(to_seconds)
      ->check(CLI::Range(0.1, 3600.0).description(""))
      ->type_name("TIME");
  verb.add_flag("--json", json, "Print JSON in place of text");
}

void add_doctor(CLI::App& app, Action& action, char** end_of_arguments) {
  auto [verb, options] =
      add_verb<doctor::Options>(app, action, "doctor", "Say why a job will not start, and how to mend it",
                                "  weft doctor ./app\n"
                                "  srun --mpi=pmi2 -N 16 weft doctor ./app --size 100");
  add_diagnosis_options(*verb, options->timeout_seconds, "Time for a peer to answer, in s or ms (5s)", options->json);
  add_command(*verb, options->command, "A program to examine, and its arguments; it is never run", end_of_arguments);
}

void add_inspect(CLI::App& app, Action& action) {
  auto [verb, options] =
      add_verb<inspect::Options>(app, action, "inspect", "Show what a running or stuck job on this node waits for",
                                 "  weft inspect --job\n"
                                 "  weft inspect\n"
                                 "  weft inspect --json 4711\n"
                                 "  srun --jobid 1234 --overlap -N 16 -n 16 weft inspect");
  add_diagnosis_options(*verb, options->timeout_seconds, "Time for processes to answer, in s or ms (2s)",
                        options->json);
  verb->add_flag("--job", options->job, "Look at every rank of the job, on all nodes, and say who waits for whom");
  verb->add_option("PID", options->pid, "Only this process and its descendants")
      ->check(CLI::Range(1, INT_MAX).description(""));
}

void add_report(CLI::App& app, Action& action) {
  auto [verb, options] =
      add_verb<report::Options>(app, action, "report", "Show what a job has sent, and what may have slowed it",
                                "  mpirun -n 4 weft exec --report job.json ./app\n"
                                "  weft report job.json\n"
                                "  weft report job.json --html job.html");
  verb->add_option("--html", options->html, "Write a page with a heat map to this file, in place of the text")
      ->type_name("FILE");
  verb->add_option("REPORT", options->file, "The file that `weft exec --report` has written")->required();
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("weft carries MPI and OpenSHMEM traffic over shared memory and TCP, as a libfabric provider.", "weft");
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  app.require_subcommand(0, 1);

  Action action;
  add_exec(app, action, argv + argc);
  add_env(app, action, argv + argc);
  add_doctor(app, action, argv + argc);
  add_inspect(app, action);
  add_report(app, action);
  add_bench(app, action);
  app.footer("Example:\n  mpirun -n 4 weft exec ./app\n\n`weft VERB --help` has the options and examples of a verb.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    say(std::string(error.what()) + " (see --help)");
    return usage_status;
  }
  if (!action) {
    std::fputs(app.help().c_str(), stderr);
    return usage_status;
  }
  return action();
}

}  // namespace
}  // namespace weft::cli

int main(int argc, char** argv) {
  try {
    return weft::cli::parse_and_run(argc, argv);
  } catch (const std::exception& error) {
    weft::cli::say(error.what());
    return 1;
  }
}
