// shrink WORDS: the last rank dies while messages of that size are under way to it and from it. The others shrink their
// communicator and go on. It needs Open MPI 5's fault tolerance.
#include <signal.h>
#include <stdlib.h>

#include "mpi_test.h"

// Debian's Open MPI, whose headers the linter reads, has no such functions.
int MPIX_Comm_revoke(MPI_Comm communicator);
int MPIX_Comm_shrink(MPI_Comm communicator, MPI_Comm* survivors);

enum { words_max = 500000, doomed_round = 20 };

static int sent[words_max];
static int received[words_max];

static int pass_on(MPI_Comm ring, int words, int round) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(ring, &rank);
  MPI_Comm_size(ring, &size);
  sent[words - 1] = round;
  const int result = MPI_Sendrecv(sent, words, MPI_INT, (rank + 1) % size, 0, received, words, MPI_INT,
                                  (rank + size - 1) % size, 0, ring, MPI_STATUS_IGNORE);
  if (result == MPI_SUCCESS) {
    EXPECT_EQUAL(received[words - 1], round);
  }
  return result;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int words = (int)strtol(argv[1], NULL, 10);
  MPI_Comm ring;
  MPI_Comm_dup(MPI_COMM_WORLD, &ring);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN);
  for (int round = 0; pass_on(ring, words, round) == MPI_SUCCESS; ++round) {
    if (round == doomed_round && world_rank() == world_size() - 1) {
      raise(SIGKILL);
    }
  }
  MPIX_Comm_revoke(ring);
  MPI_Comm survivors;
  EXPECT_EQUAL(MPIX_Comm_shrink(ring, &survivors), MPI_SUCCESS);
  for (int round = 0; round < doomed_round; ++round) {
    EXPECT_EQUAL(pass_on(survivors, words, round), MPI_SUCCESS);
  }
  int size = 0;
  MPI_Comm_size(survivors, &size);
  printf("went on with %d ranks\n", size);
  fflush(stdout);
  MPI_Finalize();
}
