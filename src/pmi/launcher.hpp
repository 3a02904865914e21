#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft::pmi {

/// How a process learns its place in a job.
enum class Protocol : uint8_t {
  none,
  pmi1,
  pmi2,
  pmix,
  slurm_pmi1,  ///< Slurm's libpmi, which talks to srun in Slurm's own messages.
};

/// What started this process, as its environment tells.
struct Launcher {
  enum class Kind : uint8_t {
    none,
    hydra,
    orte,  ///< The mpirun of Open MPI 4 and older.
    prrte,
    slurm_pmi2,
    slurm_pmix,
    slurm_bare,  ///< srun with several tasks and no PMI server: there is no job to join.
    other_wire,
    other_pmix,
    weft,  ///< An enclosing `weft exec` that serves every protocol.
  };

  Kind kind = Kind::none;
  int rank = 0;
  /// PMIx servers need not put the size in the environment.
  std::optional<int> size = 1;
  /// Whether all ranks are known to be on this node.
  bool is_on_one_node = false;
  /// Whether the job is known to be of the form `a : b`. Only Open MPI's mpirun tells.
  bool has_several_programs = false;
  /// Whether a PMI-1 or PMI-2 program has spawned the job, which therefore speaks the same.
  bool is_spawned_by_wire = false;

  /// Reads the environment and talks to nobody.
  static Launcher detect();

  bool offers(Protocol protocol) const;
  /// For people: "Hydra", "srun --mpi=pmi2".
  std::string_view name() const;
  /// For people: "PMI-1 and PMI-2", "PMIx", "no PMI".
  std::string_view protocol_names() const;
};

/// For people: "PMI-1", "PMIx".
std::string_view name(Protocol protocol);

/// The variable by which a bridge that serves every protocol makes itself known as Kind::weft.
inline constexpr const char* bridge_variable = "WEFT_PMI_BRIDGE";
/// Its value, which tells the program's end of the bridge's socket from that of a launcher started inside it.
std::string bridge_mark(int socket);

/// Takes out of the environment all that would lead a program to the launcher.
void hide_launcher();

}  // namespace weft::pmi
