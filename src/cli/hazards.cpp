#include "cli/hazards.hpp"

#include "cli/components.hpp"
#include "cli/imports.hpp"
#include "ompi/hook/orders.hpp"

namespace weft::cli {
namespace {

// The first releases with each fix.
constexpr Release rdma_atomics_fixed{4, 1, 5};
constexpr Release buffered_restart_fixed{5, 0, 11};

}  // namespace

Hazards Hazards::of(const Program& program, const pmi::Launcher& launcher) {
  // On some nodes prterun shows the program an Open MPI that it will not run with.
  const bool is_disguised = launcher.kind == pmi::Launcher::Kind::prrte && program.may_differ_by_node;
  const auto release = is_disguised ? std::nullopt : program.open_mpi_release;

  Hazards hazards;
  hazards.set(faulty_cm, !ompi::hook::has_right_cm(release));
  hazards.set(no_btl_ofi, program.lacks_btl_ofi);
  hazards.set(python, program.is_python());
  hazards.set(several_nodes, !launcher.is_on_one_node);
  const ComponentFit fit = component_fit(program);
  hazards.set(no_components, fit == ComponentFit::none_installed || fit == ComponentFit::other_mpi);
  hazards.set(unknown_mpi, fit == ComponentFit::unknown);
  // The programs of `a : b` may call different functions, and have no way to agree unless they are bridged.
  if (release && !launcher.has_several_programs) {
    const MpiImports imports(program);
    // The C++ bindings make every program import MPI_Bsend_init, whether or not it calls it.
    hazards.set(stale_buffered_send,
                *release < buffered_restart_fixed && imports.has("bsend_init") && !program.links_cxx_bindings);
    hazards.set(faulty_rdma_atomics,
                *release < rdma_atomics_fixed && (imports.has("get_accumulate") || imports.has("rget_accumulate") ||
                                                  imports.has("compare_and_swap")));
    hazards.set(asks_for_threads, imports.has("init_thread"));
  }
  return hazards;
}

}  // namespace weft::cli
