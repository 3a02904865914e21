// marked_payload [changing]: rank 0 sends and puts buffers of several sizes to rank 1, all filled with one sentence.
// With "changing", a thread keeps writing to the middle of the buffer meanwhile, which MPI forbids.
#include <pthread.h>
#include <string.h>

#include "mpi_test.h"

enum { bytes_max = 4 << 20 };
static const char sentence[] = "the payload, in plain words";
static char buffer[bytes_max];

static void* keep_writing(void* unused) {
  for (size_t index = 0;; index = (index + 64) % 32768) {
    ++((volatile char*)buffer)[bytes_max / 2 + index];
  }
  return unused;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  for (size_t index = 0; index < bytes_max && world_rank() == 0; ++index) {
    buffer[index] = sentence[index % sizeof sentence];
  }
  pthread_t writer;
  if (argc > 1 && world_rank() == 0) {
    pthread_create(&writer, NULL, keep_writing, NULL);
  }
  MPI_Win window;
  MPI_Win_create(buffer, bytes_max, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  for (int round = 0; round < (argc > 1 ? 100 : 1); ++round) {
    for (int size = 64; size <= bytes_max; size *= 16) {
      if (world_rank() == 0) {
        MPI_Send(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
      } else {
        MPI_Recv(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(strcmp(buffer, sentence), 0);
      }
      MPI_Win_fence(0, window);
      if (world_rank() == 0) {
        MPI_Put(buffer, size, MPI_BYTE, 1, 0, size, MPI_BYTE, window);
      }
      MPI_Win_fence(0, window);
    }
  }
  MPI_Win_free(&window);
  MPI_Finalize();
  return 0;
}
