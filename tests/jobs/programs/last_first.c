// Each of two ranks starts more small sends than weft's caps hold, and then receives the other's last one first.
#include <stdlib.h>

#include "mpi_test.h"

enum { message_count = 80000, message_words = 256 };

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  const int peer = 1 - world_rank();
  int(*const messages)[message_words] = calloc(message_count, sizeof *messages);
  MPI_Request* const requests = calloc(message_count, sizeof(MPI_Request));
  for (int number = 0; number < message_count; ++number) {
    messages[number][0] = number;
    MPI_Isend(messages[number], message_words, MPI_INT, peer, number == message_count - 1, MPI_COMM_WORLD,
              &requests[number]);
  }
  for (int turn = 0; turn < message_count; ++turn) {
    int message[message_words];
    MPI_Recv(message, message_words, MPI_INT, peer, turn == 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(message[0], turn == 0 ? message_count - 1 : turn - 1);
  }
  for (int number = 0; number < message_count; ++number) {
    MPI_Wait(&requests[number], MPI_STATUS_IGNORE);
  }
  free(requests);
  free(messages);
  printf("all arrived\n");
  MPI_Finalize();
}
