// one_word [tools | finished-tools | variables | unfinalized | window]: rank 0 sends rank 1 a word, and neither looks
// at errors.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mpi_test.h"

int main(int argc, char** argv) {
  const char* const mode = argc > 1 ? argv[1] : "";
  int word = 0;
  if (strstr(mode, "tools") != NULL) {
    MPI_T_init_thread(MPI_THREAD_SINGLE, &word);  // As a profiler does.
  }
  if (strcmp(mode, "finished-tools") == 0) {
    MPI_T_finalize();
  }
  MPI_Init(&argc, &argv);
  if (strcmp(mode, "variables") == 0) {
    printf("a child would get pml %s and btl %s\n", getenv("OMPI_MCA_pml"), getenv("OMPI_MCA_btl"));
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  if (world_rank() == 0) {
    MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (strcmp(mode, "window") == 0) {
    enum { bytes = 4 << 20 };
    void* const memory = malloc(bytes);
    MPI_Win window;
    MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    free(memory);  // Too early, which Open MPI's own transports forgive.
    MPI_Win_free(&window);
  }
  if (strcmp(mode, "unfinalized") == 0) {
    sleep(world_rank() == 1 ? 3 : 0);
    printf("%s\n", world_rank() == 1 ? "written" : "sent");
    return 0;
  }
  MPI_Finalize();
}
