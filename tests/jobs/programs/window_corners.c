// Corners of MPI's windows, under MPI_THREAD_MULTIPLE. Each rank works on the next one's memory, and rank 0 prints the
// name of each case that is right.

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "mpi_test.h"

enum { words = 6000, threads = 3, rounds = 50 };

static int rank;
static int ranks;
static int next;
static MPI_Win window;
static _Alignas(16) long exposed[words];
static long local[words];

static void clear_window(void) {
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
  memset(exposed, 0, sizeof exposed);
  MPI_Win_unlock(rank, window);
  MPI_Barrier(MPI_COMM_WORLD);
}

static MPI_Datatype every(int stride, int count) {
  MPI_Datatype type;
  MPI_Type_vector(count, 1, stride, MPI_LONG, &type);
  MPI_Type_commit(&type);
  return type;
}

// The three buffers have different gaps, and are larger than one atomic operation of weft's.
static void gaps(void) {
  enum { count = words / 3 };
  static long before[words];
  MPI_Datatype second = every(2, count);
  MPI_Datatype third = every(3, count);
  for (int index = 0; index < words; ++index) {
    local[index] = index;
  }
  clear_window();
  MPI_Win_fence(0, window);
  MPI_Put(local, 1, second, next, 1, 1, third, window);
  MPI_Win_fence(0, window);
  MPI_Get_accumulate(local, count, MPI_LONG, before, 1, second, next, 1, 1, third, MPI_SUM, window);
  MPI_Win_fence(0, window);
  MPI_Get(local, count, MPI_LONG, next, 1, 1, third, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  for (long index = 0; index < count; ++index) {
    EXPECT_EQUAL(before[2 * index], 2 * index);
    EXPECT_EQUAL(local[index], 3 * index);
    EXPECT_EQUAL(exposed[3 * index], 0);
  }
  MPI_Type_free(&second);
  MPI_Type_free(&third);
}

// Blocks of one to three words, in stretches that are regular, irregular and backwards.
static void mixed_layout(void) {
  enum { blocks = 600 };
  int lengths[blocks];
  int places[blocks];
  int total = 0;
  for (int block = 0; block < blocks; ++block) {
    const int stretch = block / 50;
    lengths[block] = 1 + (stretch % 4 == 2 ? block % 3 : stretch % 3);
    places[block] = 400 * stretch + (stretch % 4 == 3 ? 49 - block % 50 : block % 50) * (4 + stretch % 5);
    total += lengths[block];
  }
  MPI_Datatype layout;
  MPI_Type_indexed(blocks, lengths, places, MPI_LONG, &layout);
  MPI_Type_commit(&layout);
  for (int index = 0; index < words; ++index) {
    local[index] = index + 1;
  }
  clear_window();
  MPI_Win_fence(0, window);
  MPI_Put(local, 1, layout, next, 0, 1, layout, window);
  MPI_Win_fence(0, window);
  MPI_Accumulate(local, 1, layout, next, 0, 1, layout, MPI_SUM, window);
  MPI_Win_fence(0, window);
  MPI_Get(local, total, MPI_LONG, next, 0, 1, layout, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  for (int block = 0, packed = 0; block < blocks; ++block) {
    for (long place = places[block]; place < places[block] + lengths[block]; ++place) {
      EXPECT_EQUAL(local[packed++], 2 * (place + 1));
      exposed[place] -= 2 * (place + 1);
    }
  }
  for (int index = 0; index < words; ++index) {
    EXPECT_EQUAL(exposed[index], 0);
  }
  MPI_Type_free(&layout);
}

// Every rank works on rank 0, with a type that the target knows and with two that need its lock.
static void reductions(void) {
  const int negative = -1 - rank;
  const long double half = 0.5L;
  const struct Pair {
    double value;
    int rank;
  } pair = {1 + rank % 2, rank};
  clear_window();
  MPI_Win_lock_all(0, window);
  for (int round = 0; round < rounds; ++round) {
    MPI_Accumulate(&half, 1, MPI_LONG_DOUBLE, 0, 0, 1, MPI_LONG_DOUBLE, MPI_SUM, window);
  }
  MPI_Accumulate(&pair, 1, MPI_DOUBLE_INT, 0, 2, 1, MPI_DOUBLE_INT, MPI_MAXLOC, window);
  MPI_Accumulate(&negative, 1, MPI_INT, 0, 4, 1, MPI_INT, MPI_MIN, window);
  MPI_Win_flush_all(window);
  MPI_Barrier(MPI_COMM_WORLD);
  long double sum = 0;
  struct Pair best = {0, 0};
  int least = 0;
  MPI_Fetch_and_op(NULL, &sum, MPI_LONG_DOUBLE, 0, 0, MPI_NO_OP, window);
  MPI_Fetch_and_op(NULL, &best, MPI_DOUBLE_INT, 0, 2, MPI_NO_OP, window);
  MPI_Fetch_and_op(NULL, &least, MPI_INT, 0, 4, MPI_NO_OP, window);
  MPI_Win_unlock_all(window);
  EXPECT_EQUAL((long)(2 * sum), (long)ranks * rounds);
  EXPECT_EQUAL(best.rank, 1);
  EXPECT_EQUAL(least, -ranks);
}

static void post_and_start(void) {
  const int previous = (rank + ranks - 1) % ranks;
  MPI_Group world;
  MPI_Group origin;
  MPI_Group target;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, 1, &previous, &origin);
  MPI_Group_incl(world, 1, &next, &target);
  for (long round = 1; round <= rounds; ++round) {
    local[words - 1] = round;
    MPI_Win_post(origin, 0, window);
    MPI_Win_start(target, 0, window);
    MPI_Put(local, words, MPI_LONG, next, 0, words, MPI_LONG, window);
    MPI_Win_complete(window);
    for (int is_over = 0; !is_over;) {
      is_over =
          round % 2 ? MPI_Win_wait(window) == MPI_SUCCESS : MPI_Win_test(window, &is_over) == MPI_SUCCESS && is_over;
    }
    EXPECT_EQUAL(exposed[words - 1], round);
  }
}

// A counter that is read and written back loses nothing under exclusive locks.
static void exclusion(void) {
  long counter = 0;
  clear_window();
  for (int round = 0; round <= rounds; ++round) {
    MPI_Request request;
    if (round == rounds) {
      MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_lock(round < rounds ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, window);
    MPI_Rget(&counter, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Rget.
    const long raised = counter + 1;
    MPI_Put(&raised, round < rounds, MPI_LONG, 0, 0, round < rounds, MPI_LONG, window);
    MPI_Win_unlock(0, window);
  }
  EXPECT_EQUAL(counter, (long)ranks * rounds);
}

static void* raise_by_swaps(void* unused) {
  long expected = 0;
  for (int raised = 0; raised < rounds;) {
    const long value = expected + 1;
    long found = -1;
    MPI_Compare_and_swap(&value, &expected, &found, MPI_LONG, next, 0, window);
    MPI_Win_flush(next, window);
    raised += found == expected;
    expected = found == expected ? value : found;
  }
  return unused;
}

// The main thread waits for its own counter with no MPI call, as a rank that computes would.
static void threads_and_a_busy_target(void) {
  pthread_t workers[threads];
  clear_window();
  MPI_Win_lock_all(0, window);
  while (rank == 0 && __atomic_load_n(&exposed[0], __ATOMIC_ACQUIRE) != (long)threads * rounds) {
    sched_yield();
  }
  for (int index = 0; index < threads; ++index) {
    pthread_create(&workers[index], NULL, raise_by_swaps, NULL);
  }
  for (int index = 0; index < threads; ++index) {
    pthread_join(workers[index], NULL);
  }
  MPI_Win_unlock_all(window);
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_EQUAL(exposed[0], (long)threads * rounds);
}

static void mistakes(void) {
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  EXPECT_EQUAL(MPI_Put(local, 1, MPI_LONG, next, 0, 1, MPI_LONG, window), MPI_ERR_RMA_SYNC);
  EXPECT_EQUAL(MPI_Win_unlock(next, window), MPI_ERR_RMA_SYNC);
  MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
  EXPECT_EQUAL(MPI_Put(local, 2, MPI_LONG, next, words - 1, 2, MPI_LONG, window), MPI_ERR_RMA_RANGE);
  EXPECT_EQUAL(MPI_Win_unlock(next, window), MPI_SUCCESS);
}

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  rank = world_rank();
  ranks = world_size();
  next = (rank + 1) % ranks;
  MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  RUN_CASE(gaps);
  RUN_CASE(mixed_layout);
  RUN_CASE(reductions);
  RUN_CASE(post_and_start);
  RUN_CASE(exclusion);
  RUN_CASE(threads_and_a_busy_target);
  RUN_CASE(mistakes);
  MPI_Win_free(&window);
  MPI_Finalize();
  return 0;
}
