// Keeps messages of many sizes and fetch-adds in flight between all pairs of ranks, and checks that nothing is lost,
// doubled or reordered. After each round it writes the count to the file "rounds"; it ends once "stop" exists.

#include <fcntl.h>
#include <unistd.h>

#include "mpi_test.h"

enum { max_ranks = 4, burst = 8, max_words = 40000 };

// From empty, over injects and eager messages, to ones that are sent in pieces.
static int words_in(long round, int message) {
  static const int sizes[burst] = {0, 1, 2, 100, 129, 1000, 9000, max_words};
  return sizes[(round + message) % burst];
}

static long word(long round, int from, int to, int message, int index) {
  return (((round * max_ranks + from) * max_ranks + to) * burst + message) * max_words + index;
}

// All messages have one tag, so only their order puts each in the right buffer.
static void trade_messages(long round, int rank) {
  static long sent[max_ranks][burst][max_words];
  static long received[max_ranks][burst][max_words];
  MPI_Request sends[max_ranks * burst];
  for (int to = 0; to < max_ranks; ++to) {
    for (int message = 0; message < burst; ++message) {
      for (int index = 0; index < words_in(round, message); ++index) {
        sent[to][message][index] = word(round, rank, to, message, index);
      }
      MPI_Isend(sent[to][message], words_in(round, message), MPI_LONG, to, 0, MPI_COMM_WORLD,
                &sends[to * burst + message]);
    }
  }
  for (int from = 0; from < max_ranks; ++from) {
    for (int message = 0; message < burst; ++message) {
      MPI_Status status;
      int count = -1;
      MPI_Recv(received[from][message], max_words, MPI_LONG, from, 0, MPI_COMM_WORLD, &status);
      MPI_Get_count(&status, MPI_LONG, &count);
      EXPECT_EQUAL(count, words_in(round, message));
      for (int index = 0; index < count; ++index) {
        EXPECT_EQUAL(received[from][message][index], word(round, from, rank, message, index));
      }
    }
  }
  for (int send = 0; send < max_ranks * burst; ++send) {
    MPI_Wait(&sends[send], MPI_STATUS_IGNORE);
  }
}

// Each origin has a counter of its own at every target, so a lost or doubled addition shows at once.
static void count_everywhere(long round, int rank, MPI_Win counters) {
  const long one = 1;
  long before[max_ranks];
  for (int target = 0; target < max_ranks; ++target) {
    MPI_Fetch_and_op(&one, &before[target], MPI_LONG, target, rank, MPI_SUM, counters);
  }
  MPI_Win_flush_all(counters);
  for (int target = 0; target < max_ranks; ++target) {
    EXPECT_EQUAL(before[target], round);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  EXPECT_EQUAL(world_size(), max_ranks);
  const int rank = world_rank();
  static long counts[max_ranks];
  MPI_Win counters = window_for_atomics(counts, max_ranks);
  const int progress = rank == 0 ? open("rounds", O_WRONLY | O_CREAT, 0644) : -1;

  long round = 0;
  MPI_Win_lock_all(0, counters);
  for (int stop = 0; !stop;) {
    trade_messages(round, rank);
    count_everywhere(round, rank, counters);
    ++round;
    if (rank == 0) {
      lseek(progress, 0, SEEK_SET);
      dprintf(progress, "%ld\n", round);
      stop = access("stop", F_OK) == 0;
    }
    MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
  MPI_Win_unlock_all(counters);
  MPI_Win_free(&counters);
  for (int origin = 0; origin < max_ranks; ++origin) {
    EXPECT_EQUAL(counts[origin], round);
  }
  printf("%ld rounds are right\n", round);
  MPI_Finalize();
  return 0;
}
