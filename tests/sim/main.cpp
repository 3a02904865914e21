// Runs the simulation with one seed after another, each in a process of its own, so that a crash or an endless loop is
// reported with its seed like any other failure.

#include <fcntl.h>
#include <getopt.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <iostream>

#include "sim/nonces.hpp"
#include "sim/simulation.hpp"
#include "support/exit.hpp"

namespace weft::sim {
namespace {

constexpr const char* usage =
    "usage: weft_sim [--seed FIRST] [--seconds N | --operations N] [--keep-going] [--verbose]\n"
    "Runs seeds from FIRST on until the time or the count is reached; with neither, runs that one seed.\n"
    "FIRST is by default the first 8 hex digits of the commit in the current folder, or 1 outside a checkout.\n";
constexpr unsigned run_seconds_max = 300;

/// Each commit explores seeds of its own, and a second run on the same commit repeats them.
uint64_t seed_of_commit() {
  std::array<char, 8> digits{};
  size_t count = 0;
  if (FILE* const git = popen("git rev-parse --verify --quiet HEAD 2>/dev/null", "re")) {
    count = fread(digits.data(), 1, digits.size(), git);
    pclose(git);
  }
  uint64_t seed = 1;
  std::from_chars(digits.data(), digits.data() + count, seed, 16);
  return seed;
}

struct Arguments {
  uint64_t seed = seed_of_commit();
  uint64_t seconds = 0;
  uint64_t operations = 0;
  bool keep_going = false;
  bool verbose = false;
};

std::optional<Arguments> parse(int count, char** words) {
  constexpr std::array<option, 6> options{{{"seed", required_argument, nullptr, 's'},
                                           {"seconds", required_argument, nullptr, 't'},
                                           {"operations", required_argument, nullptr, 'o'},
                                           {"keep-going", no_argument, nullptr, 'k'},
                                           {"verbose", no_argument, nullptr, 'v'}}};
  Arguments arguments;
  for (int letter = 0; (letter = getopt_long(count, words, "", options.data(), nullptr)) != -1;) {
    const std::string_view value = optarg != nullptr ? optarg : "";
    uint64_t& number = letter == 's' ? arguments.seed : letter == 't' ? arguments.seconds : arguments.operations;
    if (letter == 'k' || letter == 'v') {
      (letter == 'k' ? arguments.keep_going : arguments.verbose) = true;
    } else if (value.empty() || std::from_chars(value.begin(), value.end(), number).ptr != value.end()) {
      return std::nullopt;
    }
  }
  return optind == count ? std::optional(arguments) : std::nullopt;
}

ptrdiff_t open_descriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

bool passes(uint64_t seed, bool verbose, Tally& tally) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(run_seconds_max);
    const ptrdiff_t descriptors = open_descriptors();
    const size_t allocations = live_allocations();
    Simulation(seed, verbose, tally).run();
    tally.nonces += forget_nonces();
    if (live_allocations() != allocations || open_descriptors() != descriptors) {
      fail(os::Text("leaked ", live_allocations() - allocations, " allocations and ", open_descriptors() - descriptors,
                    " descriptors"));
    }
    test::exit_child(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) {
    std::cerr << strsignal(WTERMSIG(status)) << '\n';
  }
  return status == 0;
}

int run(const Arguments& arguments, const char* program) {
  // The registry of descriptors is never freed, so it gets its full size before allocations are counted.
  os::Descriptor(fcntl(STDERR_FILENO, F_DUPFD, 1000)).close();
  void* const shared = mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) {
    fail(os::Text("cannot set up the simulation"));
  }
  Tally& tally = *static_cast<Tally*>(shared);
  const Time deadline = os::Clock::now() + std::chrono::seconds(arguments.seconds);
  uint64_t seed = arguments.seed;
  std::cout << "The first seed is " << seed << "." << std::endl;  // Flushed, or each child would inherit the line.
  uint64_t failures = 0;
  do {
    if (!passes(seed, arguments.verbose, tally)) {
      std::cerr << "seed " << seed << " failed; replay it with: " << program << " --seed " << seed << " --verbose\n";
      ++failures;
    }
    ++seed;
  } while ((failures == 0 || arguments.keep_going) &&
           (os::Clock::now() < deadline || tally.operations < arguments.operations));
  std::cout << tally.runs << " seeds passed and " << failures << " failed. Those that passed had " << tally.operations
            << " operations, of which " << tally.errors << " ended in an excused error. Faults: " << tally.resets
            << " resets, " << tally.damages << " damaged streams, " << tally.blackouts << " blackouts, "
            << tally.dead_fabrics << " dead networks, " << tally.stops << " stops, " << tally.shortages
            << " memory shortages, " << tally.kills << " kills, " << tally.closes << " closes. " << tally.last_firsts
            << " times a rank wanted the last message first. " << tally.lanes << " lanes were dialled, and "
            << tally.nonces << " pairs of key and nonce were each used once.\n";
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace weft::sim

int main(int count, char** words) try {
  if (const auto arguments = weft::sim::parse(count, words)) {
    return weft::sim::run(*arguments, words[0]);
  }
  std::cerr << weft::sim::usage;
  return 2;
} catch (const std::exception& error) {
  weft::sim::fail(weft::os::Text("an exception escaped: ", error.what()));
}
