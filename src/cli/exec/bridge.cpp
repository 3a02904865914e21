#include "cli/exec/bridge.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "cli/exec/container.hpp"
#include "cli/exec/relayed.hpp"
#include "cli/exec/supervisor.hpp"
#include "cli/installation.hpp"
#include "cli/message.hpp"
#include "cli/report/recorder.hpp"
#include "os/environment.hpp"
#include "os/parse.hpp"
#include "pmi/direct_modex.hpp"
#include "pmi/mixed_job.hpp"
#include "pmi/servers.hpp"

namespace weft::cli::exec {
namespace {

using namespace std::chrono_literals;
using Phase = pmi::Session::Phase;

constexpr const char* library_variable = "WEFT_BRIDGED_LIBRARY";

/// libpmix cannot be client and server in one process, so a second bridge serves PMIx from this one's wire protocol.
Bridge through_second_bridge(const Bridge& bridge) {
  Bridge outer{
      .serves_wire = true,
      .command = {own_executable(), "exec", "--keep-provider", "--pmi", bridge.serves_wire ? "all" : "pmix", "--"},
      .hazards = bridge.hazards,
      .configure = bridge.configure};
  outer.command.insert(outer.command.end(), bridge.command.begin(), bridge.command.end());
  setenv(library_variable, bridge.library.c_str(), 1);
  return outer;
}

// On every node but its own, prterun puts its library folder in LD_LIBRARY_PATH for the sake of its daemon, and the
// ranks there inherit it. A program built for another Open MPI would then be half one version and half the other.
void undo_daemon_library_path(const std::string& first_ranks_path) {
  const auto path = os::from_environment("LD_LIBRARY_PATH");
  std::string_view rest = path;
  const auto added = os::take_until(rest, ':');
  // It sets the variable of macOS alike, which tells its entry from a user's.
  if (os::lists(os::from_environment("DYLD_LIBRARY_PATH"), ':', added) && !added.empty() &&
      !os::lists(first_ranks_path, ':', added)) {
    // It is there a second time where PMIx shares the prefix.
    while (rest.substr(0, rest.find(':')) == added) {
      os::take_until(rest, ':');
    }
    setenv("LD_LIBRARY_PATH", std::string(rest).c_str(), 1);
    // It would lead any libpmix to the plugins of the daemon's.
    if (std::filesystem::path(added).parent_path() == os::from_environment("PMIX_PREFIX")) {
      unsetenv("PMIX_PREFIX");
    }
  }
}

// Open MPI 4 would decide from the lack of a launcher that it knows to run alone, and to bind itself to a core.
void lead_open_mpi_4_to_pmix(pmi::Environment& environment) {
  environment.insert(environment.end(),
                     {"OMPI_MCA_schizo=^orte,slurm", "OMPI_MCA_ess=pmi", "OMPI_MCA_pmix=^s1,s2,cray,flux,isolated",
                      "OMPI_MCA_orte_externally_bound=1"});
}

// MPICH refuses to choose between two protocols. One that lacks PMI-1 takes this to mean the one that it has.
void lead_mpich_to_wire(pmi::Environment& environment) {
  if (std::getenv("MPIR_CVAR_PMI_VERSION") == nullptr) {
    environment.emplace_back("MPIR_CVAR_PMI_VERSION=1");
  }
}

class RunningBridge {
 public:
  RunningBridge(Bridge bridge, const pmi::Launcher& launcher, bool nested)
      : bridge_(std::move(bridge)), launcher_(launcher), nested_(nested), supervisor_(launcher) {}

  [[noreturn]] void run() {
    try {
      join();
      undo_daemon_library_path(session_->first_greeting());
      configure_program();
      serve_program();
      finish(supervisor_.wait());
    } catch (const std::exception& error) {
      // A shell may have kept the variables of a job that has ended.
      give_up(fmt::format("{}{}", error.what(), job_ ? "" : "; to run without the launcher, give --pmi none"));
    }
  }

  [[noreturn]] void run_on_demand() {
    if (bridge_.configure) {
      bridge_.configure(bridge_.hazards);
    }
    auto sockets = pmi::WireSockets::make();
    auto environment = sockets.environment(launcher_.rank, launcher_.size.value_or(1));
    lead_mpich_to_wire(environment);
    if (launcher_.kind != pmi::Launcher::Kind::orte) {
      lead_open_mpi_4_to_pmix(environment);
    }
    if (is_container_runtime(bridge_.command.front())) {
      // The other stores keep data in files, which the container may not see.
      setenv("PMIX_MCA_gds", "hash", 0);
    }
    start_program(environment, std::move(sockets.program));
    std::thread([&] { serve_if_asked(std::move(sockets.server)); }).detach();
    const auto ending = supervisor_.wait();
    if (is_serving_) {
      finish(ending);
    }
    advise_on_container(ending);
    ending.imitate();
  }

 private:
  // There is no limit on this meeting: the scripts of other ranks may take any time to start their programs.
  void serve_if_asked(os::Descriptor socket) {
    if (char first = 0; recv(socket.get(), &first, 1, MSG_PEEK) <= 0) {
      return;
    }
    try {
      job_ = pmi::Job::join(launcher_);
      meet();
      is_serving_ = true;
      pmi::serve_wire(*session_, std::move(socket), bridge_.relay);
    } catch (const std::exception& error) {
      give_up(error.what());
    }
  }

  /// Waits for another thread's work. No program is there to take signals meanwhile, so they act on this process.
  bool completes(std::future<void>& work, std::optional<std::chrono::seconds> limit) {
    supervisor_.unblock_signals();
    const bool done = limit ? work.wait_for(*limit) == std::future_status::ready : (work.wait(), true);
    Supervisor::block_signals();
    if (done) {
      work.get();
    }
    return done;
  }

  void join() {
    auto joining = std::async(std::launch::async, [this] { job_ = pmi::Job::join(launcher_); });
    if (!completes(joining, start_limit(0))) {
      say(fmt::format("{} has not answered for {} s", launcher_.name(), start_limit(0).count()));
      _exit(EXIT_FAILURE);
    }
    leave_to_hydra_if_others_are_direct();
    pmi::hide_launcher();
    if (bridge_.serves_pmix && !launcher_.is_on_one_node) {
      direct_modex_.emplace();
    }
    auto meeting = std::async(std::launch::async, [this] { meet(); });
    if (const auto limit = start_limit(job_->size()); !completes(meeting, limit)) {
      give_up(
          fmt::format("some ranks have not joined the bridge after {} s; start every rank with `weft exec --pmi all`, "
                      "or every rank with `weft exec --pmi none`",
                      limit.count()));
    }
  }

  void leave_to_hydra_if_others_are_direct() {
    pmi::Connection* const hydra = job_->pmi1_server();
    if (launcher_.kind != pmi::Launcher::Kind::hydra || hydra == nullptr || job_->size() == 1) {
      return;
    }
    // A slow start looks the same. That costs a program of Hydra's own MPI nothing, but any other would run alone.
    const auto is_direct = [&](const Program& program) { return runs_directly(program, launcher_); };
    bool is_bridged = true;
    auto asking = std::async(std::launch::async, [&] {
      announce_bridge(*hydra, job_->place());
      is_bridged = !bridge_.is_optional || are_both_ends_bridged(*hydra, job_->place(), [&] {
        const auto& programs = bridge_.programs.get();
        return programs.empty()                                           ? start_limit(job_->size()) / 6
               : std::all_of(programs.begin(), programs.end(), is_direct) ? 1s
                                                                          : start_limit(job_->size());
      });
    });
    completes(asking, std::nullopt);
    if (is_bridged) {
      return;
    }
    if (bridge_.configure) {
      bridge_.configure(bridge_.hazards);
    }
    run_relayed(supervisor_, bridge_.command, bridge_.relay, true).ending.imitate();
  }

  void meet() {
    session_.emplace(
        *job_,
        pmi::Session::Hooks{.say = say,
                            .on_init = [this] { check_library(); },
                            .on_abort = [](int rank, int status) { report::announce_ending(rank, status, 0); }},
        pmi::Session::Greeting{bridge_.hazards.encode(), direct_modex_ ? direct_modex_->contact() : "",
                               os::from_environment("LD_LIBRARY_PATH")});
  }

  void configure_program() const {
    Hazards pooled;
    for (const auto& greeting : session_->greetings()) {
      pooled.add_encoded(greeting);
    }
    // The ranks have compared their hosts, which beats what any launcher has said.
    pooled.set(Hazards::several_nodes, session_->nodes().node_count() > 1);
    if (bridge_.configure) {
      bridge_.configure(pooled);
    }
  }

  // Client and server of different libpmix releases do not understand each other's messages about groups.
  void match_open_mpi_5s_libpmix() const {
    for (const auto& program : bridge_.programs.get()) {
      if (program.runtime == Program::Runtime::open_mpi_5 && !program.libpmix.empty()) {
        pmi::prefer_pmix_library(program.libpmix);
        return;
      }
    }
  }

  void serve_program() {
    if (bridge_.serves_pmix && session_->leads_node()) {
      match_open_mpi_5s_libpmix();
    }
    if (bridge_.serves_wire && bridge_.serves_pmix && !pmi::can_serve_pmix()) {
      bridge_.serves_pmix = false;
      if (job_->rank() == 0 && job_->size() > 1) {
        say("libpmix.so.2 is missing, so Open MPI would not find the job; install it, or give --pmi pmi1 for others");
      }
    }
    // Every MPI fences before it gets, so its job keeps no port open for this.
    if (!bridge_.serves_pmix || !session_->leads_node() || session_->nodes().node_count() == 1 ||
        !bridge_.programs.get().empty()) {
      direct_modex_.reset();
    }
    pmi::Environment environment =
        bridge_.serves_pmix ? pmi::serve_pmix(*session_, direct_modex_.has_value()) : pmi::Environment();
    if (direct_modex_) {
      session_->start_thread([this] { direct_modex_->serve(session_->name()); });
    }
    pmi::WireSockets sockets;
    if (bridge_.serves_wire) {
      sockets = pmi::WireSockets::make();
      const auto more = sockets.environment(job_->rank(), job_->size());
      environment.insert(environment.end(), more.begin(), more.end());
      pmi::serve_wire(*session_, std::move(sockets.server), bridge_.relay);
    }
    if (bridge_.serves_pmix) {
      lead_open_mpi_4_to_pmix(environment);
      // Open MPI leaves the fence out of an asynchronous start, and then every node would have to reach every other.
      environment.emplace_back("OMPI_MCA_pmix_base_async_modex=0");
    }
    if (bridge_.serves_pmix && bridge_.serves_wire) {
      environment.push_back(fmt::format("{}={}", pmi::bridge_variable, pmi::bridge_mark(sockets.program.get())));
      lead_mpich_to_wire(environment);
    }
    start_program(environment, std::move(sockets.program));
  }

  void start_program(pmi::Environment& environment, os::Descriptor socket) {
    supervisor_.start(bridge_.command, nested_, [&] {
      fcntl(socket.get(), F_SETFD, 0);
      for (auto& variable : environment) {
        putenv(variable.data());
      }
    });
  }

  // At its PMI init the program is inside its container, and has yet to fail in libfabric with a bare -61.
  void check_library() const {
    if (job_->rank() == 0 && !bridge_.library.empty() && is_hidden_from_descendant(bridge_.library, getpid())) {
      say(fmt::format("the program's container cannot see {}, so libfabric will not find weft (-61); {}",
                      bridge_.library.string(), binding_advice(bridge_.library)));
    }
  }

  void advise_on_container(const Ending& ending) const {
    if (ending.status != 0 && launcher_.rank == 0 && !bridge_.library.empty() &&
        is_container_runtime(bridge_.command.front())) {
      say(fmt::format("if libfabric found no provider (-61), the container cannot load {}; {}",
                      bridge_.library.string(), binding_advice(bridge_.library)));
    }
  }

  [[noreturn]] void finish(const Ending& ending) {
    const auto phase = session_->final_phase();
    const bool is_unfinalized = phase == Phase::running;
    const auto limit = wait_for_others(ending, phase);
    if (phase == Phase::unstarted) {
      advise_on_container(ending);
    }
    if (limit == 0s) {
      end_job(ending, " before it had finalized");
    }
    auto leaving = std::async(std::launch::async, [this] { session_->leave(); });
    if (!completes(leaving, limit)) {
      end_job(ending, is_unfinalized ? " before it had finalized" : "");
    }
    ending.imitate();
  }

  /// How long the job may go on without this rank; empty for no limit. A rank that waits for it in PMI ends it sooner.
  std::optional<std::chrono::seconds> wait_for_others(const Ending& ending, Phase phase) const {
    using enum pmi::Launcher::Kind;
    const bool is_open_mpis = launcher_.kind == orte || launcher_.kind == prrte;
    if (phase == Phase::running) {
      return ending.status != 0 || is_open_mpis || launcher_.kind == hydra ? 0s : unfinalized_grace;
    }
    // Hydra and Slurm let the other tasks of a farm go on when one exits with an error.
    const bool ends_job = is_open_mpis || std::getenv("SLURM_KILL_BAD_EXIT") != nullptr;
    const bool failed = ending.signal != 0 || (ending.status != 0 && phase == Phase::unstarted && ends_job);
    return failed ? std::optional(failure_grace) : std::nullopt;
  }

  [[noreturn]] void end_job(const Ending& ending, std::string_view when) {
    if (job_->size() == 1) {
      ending.imitate();
    }
    const auto reason = fmt::format("rank {} {}{}; ending the job", job_->rank(), ending.describe(), when);
    // A second bridge has spoken for itself, and whoever sent a signal knows of it.
    if (!nested_ && !supervisor_.was_sent(ending.signal)) {
      say(reason);
    }
    report::announce_ending(job_->rank(), ending.status != 0 ? ending.status : EXIT_FAILURE, ending.signal);
    session_->abort(ending.status != 0 ? ending.status : EXIT_FAILURE, reason);
  }

  [[noreturn]] void give_up(const std::string& reason) {
    say(reason);
    if (job_) {
      job_->abort(EXIT_FAILURE, reason);
    }
    _exit(EXIT_FAILURE);
  }

  Bridge bridge_;
  const pmi::Launcher launcher_;
  const bool nested_;
  Supervisor supervisor_;
  std::unique_ptr<pmi::Job> job_;
  std::optional<pmi::Session> session_;
  std::optional<pmi::DirectModex> direct_modex_;
  std::atomic<bool> is_serving_ = false;
};

}  // namespace

void run_bridged(const Bridge& bridge, const pmi::Launcher& launcher) {
  auto own = bridge;
  if (const char* const library = std::getenv(library_variable)) {
    own.library = library;
    unsetenv(library_variable);
  }
  const bool nested =
      bridge.serves_pmix && !launcher.offers(pmi::Protocol::pmi1) && launcher.offers(pmi::Protocol::pmix);
  RunningBridge(nested ? through_second_bridge(own) : own, launcher, nested).run();
}

void run_bridged_on_demand(const Bridge& bridge, const pmi::Launcher& launcher) {
  RunningBridge(bridge, launcher, false).run_on_demand();
}

}  // namespace weft::cli::exec
