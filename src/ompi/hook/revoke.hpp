#pragma once

namespace weft::ompi::hook {

/// Without `--with-ft`, MPIX_Comm_revoke only marks the caller's communicator, and Open MPI 5 leaves that to the pml.
/// ob1 does it and cm does not. This gives the selected pml that function, if it has none.
void supply_revoke(void* libmpi);

}  // namespace weft::ompi::hook
