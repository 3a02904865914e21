// Makes a distributed graph in which each rank leads to itself and to its two neighbours.
#include "mpi_test.h"

static void graph(void) {
  const int rank = world_rank();
  const int size = world_size();
  const int degree = 3;
  const int destinations[] = {(rank + size - 1) % size, rank, (rank + 1) % size};
  for (int round = 0; round < 20; ++round) {
    MPI_Comm ring;
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, &degree, destinations, destinations, MPI_INFO_NULL, 0, &ring);
    int in = 0;
    int out = 0;
    int is_weighted = 0;
    MPI_Dist_graph_neighbors_count(ring, &in, &out, &is_weighted);
    EXPECT_EQUAL(in, degree);
    EXPECT_EQUAL(out, degree);
    MPI_Comm_free(&ring);
  }
}

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  RUN_CASE(graph);
  MPI_Finalize();
}
