#include "pmi/launcher.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "os/environment.hpp"
#include "os/parse.hpp"

namespace weft::pmi {
namespace {

using Kind = Launcher::Kind;

bool is_set(const char* name) { return std::getenv(name) != nullptr; }

// The variable outlives the socket when something between launcher and process closes descriptors.
bool has_wire_server() {
  const auto fd = os::number_from_environment("PMI_FD");
  struct stat status {};
  return (fd && fstat(*fd, &status) == 0 && S_ISSOCK(status.st_mode)) || (is_set("PMI_PORT") && is_set("PMI_ID"));
}

// A batch script has SLURM_NTASKS too, but is one process and in no numbered step.
int slurm_step_tasks() {
  if (const auto tasks = os::number_from_environment("SLURM_STEP_NUM_TASKS")) {
    return *tasks;
  }
  const bool in_step = os::number_from_environment("SLURM_STEP_ID").value_or(-1) >= 0;
  return in_step ? os::number_from_environment("SLURM_NTASKS").value_or(1) : 1;
}

// Launchers start their daemons with srun, so Slurm's variables count only when no inner launcher has left its own.
Kind detect_kind() {
  const bool wire = has_wire_server();
  const bool pmix = is_set("PMIX_NAMESPACE") && is_set("PMIX_RANK");
  const bool slurm = is_set("SLURM_STEP_ID");
  // A bridge leaves Hydra's mark, since scripts read it.
  const bool is_bridges_socket =
      os::from_environment(bridge_variable) == bridge_mark(os::number_from_environment("PMI_FD").value_or(-1));
  if (wire && is_set("MPI_LOCALRANKID") && !is_bridges_socket) {
    return Kind::hydra;
  }
  if (pmix && is_set("PRTE_LAUNCHED")) {
    return Kind::prrte;
  }
  if (pmix && is_set("OMPI_MCA_orte_launch")) {
    return Kind::orte;
  }
  // A bridge hides the marks of those two, so one that is set was started inside it.
  if (pmix && is_set(bridge_variable)) {
    return Kind::weft;
  }
  if (wire) {
    return slurm && is_set("PMI_JOBID") ? Kind::slurm_pmi2 : Kind::other_wire;
  }
  if (pmix) {
    return slurm ? Kind::slurm_pmix : Kind::other_pmix;
  }
  return slurm_step_tasks() > 1 ? Kind::slurm_bare : Kind::none;
}

bool has_all_ranks_here(const Launcher& launcher) {
  if (launcher.kind == Kind::orte || launcher.kind == Kind::prrte) {
    return launcher.size && os::number_from_environment("OMPI_COMM_WORLD_LOCAL_SIZE") == launcher.size;
  }
  if (launcher.kind == Kind::hydra) {
    return launcher.size && os::number_from_environment("MPI_LOCALNRANKS") == launcher.size;
  }
  if (launcher.kind == Kind::slurm_pmi2 || launcher.kind == Kind::slurm_pmix) {
    return os::number_from_environment("SLURM_STEP_NUM_NODES") == 1;
  }
  return launcher.kind == Kind::none;
}

}  // namespace

Launcher Launcher::detect() {
  Launcher launcher{.kind = detect_kind()};
  if (launcher.offers(Protocol::pmi1)) {
    launcher.rank = os::number_from_environment(is_set("PMI_RANK") ? "PMI_RANK" : "PMI_ID").value_or(0);
    launcher.size = os::number_from_environment("PMI_SIZE");
    launcher.is_spawned_by_wire = os::number_from_environment("PMI_SPAWNED") == 1;
  } else if (launcher.offers(Protocol::pmix)) {
    launcher.rank = os::number_from_environment("PMIX_RANK").value_or(0);
    launcher.size =
        launcher.kind == Kind::slurm_pmix ? slurm_step_tasks() : os::number_from_environment("OMPI_COMM_WORLD_SIZE");
  } else if (launcher.kind == Kind::slurm_bare) {
    launcher.rank = os::number_from_environment("SLURM_PROCID").value_or(0);
    launcher.size = slurm_step_tasks();
  }
  launcher.is_on_one_node = has_all_ranks_here(launcher);
  launcher.has_several_programs = os::number_from_environment("OMPI_NUM_APP_CTX") > 1;
  return launcher;
}

bool Launcher::offers(Protocol protocol) const {
  switch (protocol) {
    case Protocol::pmi1:
    case Protocol::pmi2:
      return kind == Kind::hydra || kind == Kind::slurm_pmi2 || kind == Kind::other_wire || kind == Kind::weft;
    case Protocol::pmix:
      return kind == Kind::orte || kind == Kind::prrte || kind == Kind::slurm_pmix || kind == Kind::other_pmix ||
             kind == Kind::weft;
    case Protocol::slurm_pmi1:
      return kind == Kind::slurm_pmi2 || kind == Kind::slurm_pmix || kind == Kind::slurm_bare;
    case Protocol::none:
      break;
  }
  return false;
}

std::string_view Launcher::name() const {
  constexpr std::array names = {"no launcher",     "Hydra",           "Open MPI 4's mpirun", "prterun",
                                "srun --mpi=pmi2", "srun --mpi=pmix", "srun --mpi=none",     "a PMI launcher",
                                "a PMIx launcher", "weft exec"};
  static_assert(names.size() == static_cast<size_t>(Kind::weft) + 1);
  return names.at(static_cast<size_t>(kind));
}

std::string_view Launcher::protocol_names() const {
  if (offers(Protocol::pmi1)) {
    return offers(Protocol::pmix) ? "PMI-1, PMI-2 and PMIx" : "PMI-1 and PMI-2";
  }
  return offers(Protocol::pmix) ? "PMIx" : "no PMI";
}

std::string_view name(Protocol protocol) {
  constexpr std::array names = {"no PMI", "PMI-1", "PMI-2", "PMIx", "Slurm's own PMI-1"};
  static_assert(names.size() == static_cast<size_t>(Protocol::slurm_pmi1) + 1);
  return names.at(static_cast<size_t>(protocol));
}

std::string bridge_mark(int socket) {
  struct stat status {};
  fstat(socket, &status);
  return std::to_string(status.st_ino);
}

void hide_launcher() {
  constexpr std::array hidden = {"PMI_", "PMIX_", "PRTE_LAUNCHED=", "OMPI_MCA_orte", "OMPI_MCA_ess", "OMPI_MCA_pmix="};
  // These are users' settings, not the way to a server.
  constexpr std::array kept = {
      "PMI_DEBUG=", "PMIX_MCA_", "PMIX_INSTALL_PREFIX=", "PMIX_PREFIX=", "PMIX_LIBDIR=", "PMIX_PKGLIBDIR="};
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view text = *entry;
    const auto matches = [text](const char* prefix) { return text.starts_with(prefix); };
    if (std::any_of(hidden.begin(), hidden.end(), matches) && std::none_of(kept.begin(), kept.end(), matches)) {
      names.emplace_back(os::take_until(text, '='));
    }
  }
  names.emplace_back(bridge_variable);
  for (const auto& variable : names) {
    unsetenv(variable.c_str());
  }
}

}  // namespace weft::pmi
