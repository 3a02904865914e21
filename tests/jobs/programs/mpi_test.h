#pragma once

#include <mpi.h>
#include <stdio.h>

/// Ends the job unless two integers are equal.
#define EXPECT_EQUAL(actual, expected) expect_equal((actual), (expected), #actual, __LINE__)

static inline int world_rank(void) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

static inline int world_size(void) {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  return size;
}

static inline void expect_equal(long actual, long expected, const char* text, int line) {
  if (actual != expected) {
    fprintf(stderr, "rank %d, line %d: %s is %ld, not %ld\n", world_rank(), line, text, actual, expected);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

/// A window in which each word sees one kind of atomic. Without these promises an MPI has to allow for operations that
/// no network offers, and may do them all with messages or locks.
static inline MPI_Win window_for_atomics(long* words, int count) {
  MPI_Info promises;
  MPI_Info_create(&promises);
  MPI_Info_set(promises, "accumulate_ops", "same_op");
  MPI_Info_set(promises, "acc_single_intrinsic", "true");
  MPI_Info_set(promises, "disable_shm_accumulate", "true");
  MPI_Win window;
  MPI_Win_create(words, count * (MPI_Aint)sizeof *words, sizeof *words, promises, MPI_COMM_WORLD, &window);
  MPI_Info_free(&promises);
  return window;
}

// Runs a function on every rank, and then has rank 0 say that it is right.
#define RUN_CASE(function) run_case(function, #function)
static inline void run_case(void (*function)(void), const char* name) {
  function();
  MPI_Barrier(MPI_COMM_WORLD);
  if (world_rank() == 0) {
    printf("%s is right\n", name);
  }
}
