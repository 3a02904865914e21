#pragma once

#include <bitset>
#include <cstdint>
#include <string>

#include "cli/program.hpp"
#include "pmi/launcher.hpp"

namespace weft::cli {

/// What is known of a job that narrows the choice among Open MPI's components. All ranks must make the same choice,
/// so the ranks of a bridged job pool these. docs/mpi.md lists the faults of each release.
class Hazards {
 public:
  enum Kind : uint8_t {
    no_components,        ///< weft has no pml and osc of its own for this Open MPI.
    unknown_mpi,          ///< Only inside MPI_Init will it show whether they fit.
    faulty_cm,            ///< The release's pml cm gives wrong data or hangs, or the release is unknown.
    no_btl_ofi,           ///< It lacks the component by which pml ob1 reaches libfabric.
    stale_buffered_send,  ///< The program calls MPI_Bsend_init, and its release resends old data past the eager limit.
    faulty_rdma_atomics,  ///< It calls an atomic that its release's osc rdma gets wrong or crashes in.
    asks_for_threads,     ///< It calls MPI_Init_thread, so it may want MPI_THREAD_MULTIPLE.
    python,               ///< mpi4py does want that level.
    several_nodes,        ///< The job is not known to be on one node.
    kind_count,
  };

  /// Those of `program` under `launcher`. A program that does not show its Open MPI is taken to have a faulty one.
  static Hazards of(const Program& program, const pmi::Launcher& launcher);

  bool has(Kind kind) const { return kinds_[kind]; }
  void set(Kind kind, bool holds) { kinds_[kind] = holds; }

  /// The form in which ranks tell each other.
  std::string encode() const { return kinds_.to_string(); }
  void add_encoded(const std::string& others) { kinds_ |= decltype(kinds_)(others); }

 private:
  std::bitset<kind_count> kinds_;
};

}  // namespace weft::cli
