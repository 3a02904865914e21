// Rank 0 sends small messages to rank 1, which kills itself when it has the first. The MPI is meant to end rank 0.

#include <signal.h>
#include <unistd.h>

#include "mpi_test.h"

int main(int argc, char** argv) {
  int word = 0;
  MPI_Init(&argc, &argv);
  if (world_rank() == 1) {
    MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    raise(SIGKILL);
  }
  for (int turn = 0; turn < 2000; ++turn) {
    int has_arrived = 0;
    MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    MPI_Iprobe(1, 0, MPI_COMM_WORLD, &has_arrived, MPI_STATUS_IGNORE);
    usleep(10000);
  }
  puts("no error was noticed");
  MPI_Abort(MPI_COMM_WORLD, 1);
  return 0;
}
