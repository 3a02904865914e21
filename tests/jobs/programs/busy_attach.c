// Rank 0 reads one word of rank 1's dynamic window again and again, while rank 1 attaches and detaches others below it.

#include "mpi_test.h"

static void access_during_attach(void) {
  static long memory[3][1024];
  long* const word = memory[2];
  *word = 42;
  MPI_Win window;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_attach(window, word, sizeof *word);
  MPI_Aint address = 0;
  MPI_Get_address(word, &address);
  MPI_Bcast(&address, 1, MPI_AINT, 1, MPI_COMM_WORLD);
  if (world_rank() == 0) {
    MPI_Win_lock_all(0, window);
    for (int round = 0; round < 2000; ++round) {
      long value = 0;
      MPI_Get(&value, 1, MPI_LONG, 1, address, 1, MPI_LONG, window);
      MPI_Win_flush(1, window);
      EXPECT_EQUAL(value, 42);
    }
    MPI_Win_unlock_all(window);
  }
  MPI_Request end;
  MPI_Ibarrier(MPI_COMM_WORLD, &end);
  for (int is_over = 0; !is_over;) {
    MPI_Win_attach(window, memory[0], sizeof(long));
    MPI_Test(&end, &is_over, MPI_STATUS_IGNORE);
    MPI_Win_detach(window, memory[0]);
    MPI_Test(&end, &is_over, MPI_STATUS_IGNORE);
  }
  MPI_Win_detach(window, word);
  MPI_Win_free(&window);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  RUN_CASE(access_during_attach);
  MPI_Finalize();
}
