// buffered_restart WORDS: rank 0 starts one request of MPI_Bsend_init three times, each with other data for rank 1.
// This is apart from send_modes.c because weft exec treats a program that calls MPI_Bsend_init differently.

#include <stdlib.h>

#include "mpi_test.h"

enum { max_words = 40000, rounds = 3 };

int main(int argc, char** argv) {
  static int words[max_words];
  static char attached[2 * sizeof words * rounds];
  MPI_Init(&argc, &argv);
  EXPECT_EQUAL(argc, 2);
  const int count = (int)strtol(argv[1], NULL, 10);
  EXPECT_EQUAL(count <= max_words, 1);
  const int is_sender = world_rank() == 0;

  MPI_Request request;
  MPI_Buffer_attach(attached, sizeof attached);
  if (is_sender) {
    MPI_Bsend_init(words, count, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
  } else {
    MPI_Recv_init(words, count, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
  }
  for (int round = 0; round < rounds; ++round) {
    for (int index = 0; index < count; ++index) {
      words[index] = is_sender ? round * max_words + index : -1;
    }
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Start.
    for (int index = 0; index < count; ++index) {
      EXPECT_EQUAL(words[index], round * max_words + index);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Request_free(&request);
  if (!is_sender) {
    puts("every restart is right");
  }
  MPI_Finalize();
  return 0;
}
