#pragma once

namespace weft::ompi::hook {

/// Replaces what pml cm of Open MPI 5.0 gets wrong and ob1 gets right, in the table of the selected pml:
/// - MPI_Mrecv and MPI_Imrecv into a datatype with gaps never unpack, so the buffer keeps its old contents.
/// - MPIX_Comm_revoke does not mark the communicator, which is all that it does in a job without `--with-ft`.
///
/// Call it after MPI_Init. It leaves any other pml alone.
void repair_cm(void* libmpi);

}  // namespace weft::ompi::hook
