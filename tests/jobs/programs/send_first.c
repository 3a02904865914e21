// Each of two ranks makes more blocking sends than weft's budget holds, and only then receives. MPI does not promise
// that this ends, but it does on the MPIs' own networks.
#include "mpi_test.h"

enum { message_count = 3000, message_words = 1000 };

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  const int peer = 1 - world_rank();
  int message[message_words] = {0};
  for (int number = 0; number < message_count; ++number) {
    message[message_words - 1] = number;
    MPI_Send(message, message_words, MPI_INT, peer, 0, MPI_COMM_WORLD);
  }
  for (int number = 0; number < message_count; ++number) {
    MPI_Recv(message, message_words, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(message[message_words - 1], number);
  }
  printf("all arrived\n");
  MPI_Finalize();
}
