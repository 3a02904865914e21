// broadcast_rounds ROUNDS: repeats barrier, 16-byte broadcast, barrier, and checks every broadcast.

#include <stdlib.h>

#include "mpi_test.h"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  EXPECT_EQUAL(argc, 2);
  const long rounds = strtol(argv[1], NULL, 10);
  const int is_root = world_rank() == 0;
  for (long round = 1; round <= rounds; ++round) {
    long words[2] = {is_root ? round : 0, is_root ? ~round : 0};
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Bcast(words, 2, MPI_LONG, 0, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQUAL(words[0], round);
    EXPECT_EQUAL(words[1], ~round);
  }
  if (is_root) {
    printf("%ld rounds on %d ranks\n", rounds, world_size());
  }
  MPI_Finalize();
  return 0;
}
