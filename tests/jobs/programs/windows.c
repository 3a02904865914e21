// windows MODE[,MODE...] ROUNDS [multiple]: uses styles of MPI window between all pairs of ranks, and checks every
// word. The last argument asks for MPI_THREAD_MULTIPLE.

#include <stdlib.h>
#include <string.h>

#include "mpi_test.h"

enum { max_ranks = 4, slot_words = 1024 };

// Each origin has a slot of its own in every target's window.
typedef long Slots[max_ranks][slot_words];

static int rank;
static int ranks;
static long rounds;

static long word(long round, int origin, int target, int index) {
  return ((round * max_ranks + origin) * max_ranks + target) * slot_words + index + 1;
}

static void fill(long* slot, long round, int origin, int target) {
  for (int index = 0; index < slot_words; ++index) {
    slot[index] = word(round, origin, target, index);
  }
}

static void verify(const long* slot, long round, int origin, int target) {
  for (int index = 0; index < slot_words; ++index) {
    EXPECT_EQUAL(slot[index], word(round, origin, target, index));
  }
}

static void with_fences(void) {
  static Slots exposed;
  static Slots local;
  MPI_Win window;
  MPI_Win_create(exposed, sizeof exposed, sizeof exposed[0], MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  for (long round = 0; round < rounds; ++round) {
    MPI_Win_fence(0, window);
    for (int target = 0; target < ranks; ++target) {
      fill(local[target], round, rank, target);
      MPI_Put(local[target], slot_words, MPI_LONG, target, rank, slot_words, MPI_LONG, window);
    }
    MPI_Win_fence(0, window);
    const int neighbour = (rank + 1) % ranks;
    for (int other = 0; other < ranks; ++other) {
      verify(exposed[other], round, other, rank);
      MPI_Get(local[other], slot_words, MPI_LONG, other, neighbour, slot_words, MPI_LONG, window);
    }
    MPI_Win_fence(0, window);
    for (int other = 0; other < ranks; ++other) {
      verify(local[other], round, neighbour, other);
    }
  }
  MPI_Win_free(&window);
}

// Writes this rank's slot at each target under a lock, and reads it back after a flush.
static void write_and_read_back(MPI_Win window, const MPI_Aint* slot_at) {
  long written[slot_words];
  long read[slot_words];
  for (long round = 0; round < rounds; ++round) {
    for (int target = 0; target < ranks; ++target) {
      fill(written, round, rank, target);
      MPI_Win_lock(round % 2 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, window);
      MPI_Put(written, slot_words, MPI_LONG, target, slot_at[target], slot_words, MPI_LONG, window);
      MPI_Win_flush(target, window);
      MPI_Get(read, slot_words, MPI_LONG, target, slot_at[target], slot_words, MPI_LONG, window);
      MPI_Win_unlock(target, window);
      verify(read, round, rank, target);
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

static void verify_last_round(MPI_Win window, Slots exposed) {
  MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
  for (int origin = 0; origin < ranks; ++origin) {
    verify(exposed[origin], rounds - 1, origin, rank);
  }
  MPI_Win_unlock(rank, window);
}

static void with_locks(void) {
  Slots* exposed = NULL;
  MPI_Win window;
  MPI_Win_allocate(sizeof *exposed, sizeof **exposed, MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
  const MPI_Aint slot_at[max_ranks] = {rank, rank, rank, rank};
  write_and_read_back(window, slot_at);
  verify_last_round(window, *exposed);
  MPI_Win_free(&window);
}

static void with_attached_memory(void) {
  static Slots exposed;
  MPI_Win window;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_attach(window, exposed, sizeof exposed);
  MPI_Aint offered[max_ranks];
  MPI_Aint slot_at[max_ranks];
  for (int origin = 0; origin < ranks; ++origin) {
    MPI_Get_address(exposed[origin], &offered[origin]);
  }
  MPI_Alltoall(offered, 1, MPI_AINT, slot_at, 1, MPI_AINT, MPI_COMM_WORLD);
  write_and_read_back(window, slot_at);
  verify_last_round(window, exposed);
  MPI_Win_detach(window, exposed);
  MPI_Win_free(&window);
}

static void with_accumulates(void) {
  enum { sum, tickets, winner, words };
  static long exposed[words];
  MPI_Win window = window_for_atomics(exposed, words);

  const long zero = 0;
  const long one = 1;
  const long share = rank + 1;
  long drawn[2] = {0, 0};  // The sum of this rank's tickets, and how many targets it was the first to claim.
  MPI_Win_lock_all(0, window);
  for (long round = 0; round < rounds; ++round) {
    for (int target = 0; target < ranks; ++target) {
      long ticket = -1;
      long earlier_winner = -1;
      MPI_Accumulate(&share, 1, MPI_LONG, target, sum, 1, MPI_LONG, MPI_SUM, window);
      MPI_Fetch_and_op(&one, &ticket, MPI_LONG, target, tickets, MPI_SUM, window);
      MPI_Compare_and_swap(&share, &zero, &earlier_winner, MPI_LONG, target, winner, window);
      MPI_Win_flush(target, window);
      drawn[0] += ticket;
      drawn[1] += earlier_winner == 0;
    }
  }
  MPI_Win_unlock_all(window);
  MPI_Allreduce(MPI_IN_PLACE, drawn, 2, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  MPI_Win_free(&window);

  const long issued = rounds * ranks;
  EXPECT_EQUAL(exposed[sum], issued * (ranks + 1) / 2);
  EXPECT_EQUAL(exposed[tickets], issued);
  EXPECT_EQUAL(drawn[0], ranks * issued * (issued - 1) / 2);
  EXPECT_EQUAL(drawn[1], ranks);
}

static void with_shared_memory(void) {
  MPI_Comm node;
  int node_rank = 0;
  int node_size = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &node_rank);
  MPI_Comm_size(node, &node_size);
  EXPECT_EQUAL(node_size, 2);

  long* own = NULL;
  long* neighbours = NULL;
  MPI_Aint size = 0;
  int unit = 0;
  MPI_Win window;
  MPI_Win_allocate_shared(slot_words * sizeof(long), sizeof(long), MPI_INFO_NULL, node, &own, &window);
  MPI_Win_shared_query(window, 1 - node_rank, &size, &unit, &neighbours);
  for (long round = 0; round < rounds; ++round) {
    MPI_Win_fence(0, window);
    fill(neighbours, round, node_rank, 1 - node_rank);
    MPI_Win_fence(0, window);
    verify(own, round, 1 - node_rank, node_rank);
  }
  MPI_Win_free(&window);
  MPI_Comm_free(&node);
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } modes[] = {{"fence", with_fences},
               {"lock", with_locks},
               {"dynamic", with_attached_memory},
               {"accumulate", with_accumulates},
               {"shared", with_shared_memory}};

  const int wanted = argc > 3 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, wanted, &provided);
  EXPECT_EQUAL(provided >= wanted, 1);
  rank = world_rank();
  ranks = world_size();
  EXPECT_EQUAL(ranks, max_ranks);
  EXPECT_EQUAL(argc >= 3, 1);
  rounds = strtol(argv[2], NULL, 10);
  for (size_t mode = 0; mode < sizeof modes / sizeof *modes; ++mode) {
    if (strstr(argv[1], modes[mode].name) != NULL) {
      modes[mode].run();
      printf("%s is right\n", modes[mode].name);
    }
  }
  MPI_Finalize();
  return 0;
}
