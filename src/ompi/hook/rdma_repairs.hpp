#pragma once

namespace weft::ompi::hook {

/// An origin of osc rdma reads a dynamic window's list of regions while the target may be changing it. It then misses a
/// region, or takes the key of its neighbour, and the job ends. This has a window attach the whole address space at
/// its first MPI_Win_attach, as MPICH does, so that the list never changes again. weft pins nothing, so that is free.
///
/// Call it before the first window is made. It is for Open MPI 5.0, over btl ofi.
void repair_osc_rdma(void* libmpi);

}  // namespace weft::ompi::hook
