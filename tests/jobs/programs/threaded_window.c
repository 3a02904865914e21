// Under MPI_THREAD_MULTIPLE, each rank puts its number into memory that the next has attached to a dynamic window,
// beside many other regions.

#include "mpi_test.h"

enum { other_regions = 100, page_size = 4096 };

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  EXPECT_EQUAL(provided, MPI_THREAD_MULTIPLE);
  const int rank = world_rank();
  const int next = (rank + 1) % world_size();
  const int previous = (rank + world_size() - 1) % world_size();

  static int exposed = -1;
  MPI_Win window;
  MPI_Aint own = 0;
  MPI_Aint target = 0;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  // Open MPI would merge regions that share a page.
  static char others[other_regions][3 * page_size];
  for (int region = 0; region < other_regions; ++region) {
    MPI_Win_attach(window, &others[region][page_size], 1);
  }
  MPI_Win_attach(window, &exposed, sizeof exposed);
  MPI_Get_address(&exposed, &own);
  MPI_Sendrecv(&own, 1, MPI_AINT, previous, 0, &target, 1, MPI_AINT, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Win_fence(0, window);
  MPI_Put(&rank, 1, MPI_INT, next, target, 1, MPI_INT, window);
  MPI_Win_fence(0, window);
  EXPECT_EQUAL(exposed, previous);
  MPI_Win_detach(window, &exposed);
  MPI_Win_free(&window);
  puts("the window is right");
  MPI_Finalize();
  return 0;
}
