// dynamic DEED...: asks the launcher for more than a place in the job. Rank 0 prints a line for each deed that worked.

#include <mpi.h>

#include "place.h"

static int rank_in(MPI_Comm group) {
  int rank = 0;
  MPI_Comm_rank(group, &rank);
  return rank;
}

static int count_members(MPI_Comm group) {
  int count = 1;
  MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, group);
  return count;
}

static int count_both_sides(MPI_Comm between) {
  MPI_Comm all;
  MPI_Intercomm_merge(between, 0, &all);
  const int count = count_members(all);
  MPI_Comm_free(&all);
  MPI_Comm_disconnect(&between);
  return count;
}

static int spawn(const char* program) {
  char* arguments[] = {"two words", "--pmi", NULL};
  MPI_Comm children;
  MPI_Comm_spawn(program, arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
  return count_both_sides(children);
}

// The even ranks publish a port, and the odd ones look it up and connect.
static int connect_halves(void) {
  const int rank = rank_in(MPI_COMM_WORLD);
  MPI_Comm half;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
  char port[MPI_MAX_PORT_NAME] = "";
  if (rank == 0) {
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name("even", MPI_INFO_NULL, port);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Comm others;
  if (rank % 2 == 0) {
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, half, &others);
  } else {
    MPI_Lookup_name("even", MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, half, &others);
  }
  MPI_Comm_free(&half);
  return count_both_sides(others);
}

#ifdef MPI_SESSION_NULL
// Makes a communicator of each run of `length` ranks. Gives its size, or 0 if that failed.
static int make_from_group(int length) {
  MPI_Group world;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  int size = 0;
  MPI_Group_size(world, &size);
  const int first = rank_in(MPI_COMM_WORLD) / length * length;
  int range[1][3] = {{first, (length < size - first ? first + length : size) - 1, 1}};
  MPI_Group run;
  MPI_Group_range_incl(world, 1, range, &run);
  char tag[32];
  snprintf(tag, sizeof tag, "%d from %d", length, first);
  MPI_Comm made;
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  const int failure = MPI_Comm_create_from_group(run, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN, &made);
  return failure == MPI_SUCCESS ? count_members(made) : 0;
}
#endif

static int perform(const char* deed, const char* program) {
#ifdef MPI_SESSION_NULL
  if (strncmp(deed, "group", strlen("group")) == 0) {
    return make_from_group((int)strtol(deed + strlen("group"), NULL, 10));
  }
#endif
  return strcmp(deed, "spawn") == 0 ? spawn(program) : connect_halves();
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm parent;
  MPI_Comm_get_parent(&parent);
  if (parent != MPI_COMM_NULL) {
    REQUIRE(argc == 3 && strcmp(argv[1], "two words") == 0 && strcmp(argv[2], "--pmi") == 0);
    count_both_sides(parent);
  }
  for (int deed = 1; deed < argc && parent == MPI_COMM_NULL; ++deed) {
    const int count = perform(argv[deed], argv[0]);
    if (rank_in(MPI_COMM_WORLD) == 0) {
      printf("%s joined %d\n", argv[deed], count);
    }
  }
  MPI_Finalize();
}
