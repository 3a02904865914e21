#pragma once

// Yama lets a process copy only from its descendants, and from those that have named it or an ancestor of it with
// PR_SET_PTRACER. So each rank names the launcher's daemon, whose descendants are the job's processes on this node.

namespace weft::cli::exec {

/// Looks for a daemon among this process's ancestors that serves this job alone.
void choose_ptracer();
/// Names that daemon, if there is one. It holds across exec but not fork, so this comes just before the program's exec.
/// Whatever its MPI names later takes its place.
void name_ptracer();

}  // namespace weft::cli::exec
