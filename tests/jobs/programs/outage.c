// outage SECONDS BATCHES CUT: rank 0 sends rank 1 batches of numbered messages. Both run the command CUT after the
// first batch, so that the second is sent into an outage. Any third follows once that many seconds have passed.
#include <stdlib.h>
#include <unistd.h>

#include "mpi_test.h"

enum { batch_messages = 10, message_words = 512 };

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  const int batches = (int)strtol(arguments[2], NULL, 10);
  int message[message_words] = {0};
  double mended_at = 0;
  for (int batch = 0; batch < batches; ++batch) {
    if (batch == 1) {
      MPI_Barrier(MPI_COMM_WORLD);
      sleep(1);
      EXPECT_EQUAL(system(arguments[3]), 0);  // NOLINT(cert-env33-c): the test gives the command.
      mended_at = MPI_Wtime() + strtod(arguments[1], NULL);
      sleep(1);
    }
    for (int number = batch * batch_messages; number < (batch + 1) * batch_messages; ++number) {
      message[0] = number;
      if (world_rank() == 0) {
        MPI_Send(message, message_words, MPI_INT, 1, 0, MPI_COMM_WORLD);
      } else {
        MPI_Recv(message, message_words, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(message[0], number);
      }
    }
    while (batch == 1 && batches > 2 && MPI_Wtime() < mended_at) {
      sleep(1);
    }
  }
  if (world_rank() == 1) {
    printf("all %d arrived in order\n", batches * batch_messages);
  }
  MPI_Finalize();
}
