// place_mpi [abort | kill | vanish | misaddress]: see place.h.

#include <mpi.h>

#include "place.h"

// Counts the ranks of this node through memory that they share.
static int count_neighbours(void) {
  MPI_Comm node;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int size = 0;
  MPI_Comm_size(node, &size);
  int* mine = NULL;
  MPI_Win window;
  MPI_Win_allocate_shared(sizeof *mine, sizeof *mine, MPI_INFO_NULL, node, &mine, &window);
  *mine = 1;
  MPI_Win_fence(0, window);
  int neighbours = 0;
  for (int other = 0; other < size; ++other) {
    MPI_Aint bytes = 0;
    int unit = 0;
    int* theirs = NULL;
    MPI_Win_shared_query(window, other, &bytes, &unit, &theirs);
    neighbours += *theirs;
  }
  MPI_Win_free(&window);
  MPI_Comm_free(&node);
  return neighbours;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == size - 1) {
    die_if_asked(argc, argv);
    if (asked_to(argc, argv, "abort")) {
      MPI_Abort(MPI_COMM_WORLD, abort_status);
    }
    if (asked_to(argc, argv, "misaddress")) {
      MPI_Send(&rank, 1, MPI_INT, size, 0, MPI_COMM_WORLD);
    }
  } else if (argc > 1) {
    // Out of MPI's reach, so that nothing but the launcher can end this rank.
    sleep(600);
  }
  int* application = NULL;
  int known = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &application, &known);
  printf("program %d has rank %d\n", known ? *application : -1, rank);
  int sum = 0;
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  report_place(rank, size, count_neighbours(), sum);
  MPI_Finalize();
}
