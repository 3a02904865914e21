// A job with the trouble that its argument names. The ranks first pass 1,000 bytes round a ring 100 times.

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi_test.h"

enum { rounds = 100, ring_bytes = 1000, awaited_tag = 43, flood_messages = 2000 };

static void pass_round_a_ring(int rank, int size) {
  static char sent[ring_bytes];
  static char received[ring_bytes];
  for (int round = 0; round < rounds; ++round) {
    MPI_Sendrecv(sent, ring_bytes, MPI_CHAR, (rank + 1) % size, 0, received, ring_bytes, MPI_CHAR,
                 (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static void flood_rank_0(int rank) {
  int word = 0;
  for (int message = 0; rank == 1 && message < flood_messages; ++message) {
    MPI_Send(&word, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  for (int message = 0; rank == 0 && message < flood_messages; ++message) {
    MPI_Recv(&word, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

static void cause_trouble_in_last_rank(const char* trouble) {
  if (strcmp(trouble, "stop") == 0) {
    raise(SIGSTOP);
  } else if (strcmp(trouble, "away") == 0) {
    sleep(60);
  } else if (strcmp(trouble, "slow") == 0) {
    sleep(2);
  } else if (strcmp(trouble, "kill") == 0) {
    sleep(1);
    raise(SIGKILL);
  } else if (strcmp(trouble, "fail") == 0) {
    sleep(1);
    exit(3);
  } else if (strcmp(trouble, "abort") == 0) {
    MPI_Abort(MPI_COMM_WORLD, 3);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const char* const trouble = argc > 1 ? argv[1] : "none";
  const int rank = world_rank();
  const int size = world_size();
  pass_round_a_ring(rank, size);
  if (strcmp(trouble, "flood") == 0) {
    flood_rank_0(rank);
  }
  if (rank == size - 1) {
    cause_trouble_in_last_rank(trouble);
  }
  if (strcmp(trouble, "cycle") == 0 && rank >= size - 2) {
    int word = 0;
    MPI_Recv(&word, 1, MPI_INT, 2 * size - 3 - rank, awaited_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (strcmp(trouble, "ssend") == 0) {
    MPI_Ssend(&rank, 1, MPI_INT, (rank + 1) % size, awaited_tag, MPI_COMM_WORLD);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}
