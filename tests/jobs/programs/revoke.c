// Revokes a communicator in a job that does not tolerate faults, where that concerns only the caller.
#include "mpi_test.h"

int MPIX_Comm_revoke(MPI_Comm communicator);
int MPIX_Comm_is_revoked(MPI_Comm communicator, int* is_revoked);

static void revoking(void) {
  MPI_Comm copy;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
  MPIX_Comm_revoke(copy);
  int is_revoked = 0;
  MPIX_Comm_is_revoked(copy, &is_revoked);
  EXPECT_EQUAL(is_revoked, 1);
  EXPECT_EQUAL(MPI_Barrier(copy) != MPI_SUCCESS, 1);
}

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  RUN_CASE(revoking);
  MPI_Finalize();
}
