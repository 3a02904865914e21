// Transposes a matrix whose rows are spread over the ranks, and checks every element of the result. Each rank trades
// one block with each other rank. Nothing here knows of weft:
//
//   mpicc transpose.c -o transpose
//   FI_WEFT_REPORT=1 mpirun -n 4 weft exec --all-traffic ./transpose

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { block_side = 256, block_size = block_side * block_side, host_size = 64 };

static double element(int row, int column) { return row * 1e6 + column; }

// Prints each rank's process as weft's reports name it.
static void introduce_ranks(int rank, int ranks) {
  struct Process {
    char host[host_size];
    long pid;
  } self = {.pid = getpid()};
  gethostname(self.host, host_size - 1);
  struct Process* all = calloc(ranks, sizeof self);
  MPI_Gather(&self, sizeof self, MPI_BYTE, all, sizeof self, MPI_BYTE, 0, MPI_COMM_WORLD);
  for (int other = 0; rank == 0 && other < ranks; ++other) {
    printf("rank %d is %s[%ld]\n", other, all[other].host, all[other].pid);
  }
  free(all);
}

// Sends one block, transposed, to the rank that it belongs to, receives one, and counts the wrong elements in it.
static long trade_block(int rank, int to, int from) {
  static double sent[block_side][block_side];
  static double received[block_side][block_side];
  for (int row = 0; row < block_side; ++row) {
    for (int column = 0; column < block_side; ++column) {
      sent[column][row] = element(rank * block_side + row, to * block_side + column);
    }
  }
  MPI_Sendrecv(sent, block_size, MPI_DOUBLE, to, 0, received, block_size, MPI_DOUBLE, from, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  long wrong = 0;
  for (int row = 0; row < block_side; ++row) {
    for (int column = 0; column < block_side; ++column) {
      wrong += received[row][column] != element(from * block_side + column, rank * block_side + row);
    }
  }
  return wrong;
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  introduce_ranks(rank, ranks);

  long wrong = 0;
  for (int distance = 0; distance < ranks; ++distance) {
    wrong += trade_block(rank, (rank + distance) % ranks, (rank + ranks - distance) % ranks);
  }
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    const int side = ranks * block_side;
    printf("transposed a %d x %d matrix on %d ranks: %ld wrong elements\n", side, side, ranks, wrong);
    fflush(stdout);
  }
  MPI_Finalize();
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
