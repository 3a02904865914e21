// A job that hangs: each of two ranks sends with one tag and waits for another.

#include "mpi_test.h"

enum { small_tag = 42, large_tag = 44, awaited_tag = 43, large_bytes = 4 << 20 };

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  static char large[large_bytes];
  const int other = 1 - world_rank();
  long small = 0;
  MPI_Request request;
  MPI_Send(&small, 1, MPI_LONG, other, small_tag, MPI_COMM_WORLD);
  MPI_Isend(large, large_bytes, MPI_CHAR, other, large_tag, MPI_COMM_WORLD, &request);
  MPI_Recv(&small, 1, MPI_LONG, other, awaited_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Finalize();
}
