// send_modes [CASE...]: uses the ways to send that some release of Open MPI gets wrong on libfabric, and checks every
// word. Each rank of the first half sends to one of the second. With no arguments it runs all cases.

#include <stdlib.h>
#include <string.h>

#include "mpi_test.h"

// Rows are injected, sent eagerly, just past the eager limit of Open MPI's btl ofi, and sent by rendezvous.
static const int row_lengths[] = {4, 600, 2000, 40000};
enum { longest_row = 40000, max_ranks = 4, rounds = 3 };

static int sent[max_ranks * longest_row];
static int received[max_ranks * longest_row];
static int partner;
static int is_sender;

static int word(int round, int origin, int index) { return (round * max_ranks + origin) * 1000000 + index; }

static void fill(int round) {
  const int rank = world_rank();
  for (int index = 0; index < max_ranks * longest_row; ++index) {
    sent[index] = word(round, rank, index);
    received[index] = -1;
  }
}

static void verify(const int* words, int length, int round, int origin, int row) {
  for (int index = 0; index < length; ++index) {
    EXPECT_EQUAL(words[index], word(round, origin, row * length + index));
  }
}

// One row of a matrix: contiguous, but not at the start of its buffer.
static MPI_Datatype row_type(int row, int length) {
  MPI_Datatype type;
  MPI_Type_create_subarray(2, (int[]){max_ranks, length}, (int[]){1, length}, (int[]){row, 0}, MPI_ORDER_C, MPI_INT,
                           &type);
  MPI_Type_commit(&type);
  return type;
}

typedef int (*SendInit)(const void*, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request*);

// The barrier lets each send finish before its request is started again, with other data.
static void restart(SendInit send_init, int length) {
  MPI_Datatype type = row_type(1, length);
  MPI_Request request;
  if (is_sender) {
    send_init(sent, 1, type, partner, 0, MPI_COMM_WORLD, &request);
  } else {
    MPI_Recv_init(received, 1, type, partner, 0, MPI_COMM_WORLD, &request);
  }
  for (int round = 0; round < rounds; ++round) {
    fill(round);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Start.
    if (!is_sender) {
      verify(&received[length], length, round, partner, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Request_free(&request);
  MPI_Type_free(&type);
}

static void persistent(int length) {
  restart(MPI_Send_init, length);
  restart(MPI_Ssend_init, length);
}

static void buffered(int length) {
  MPI_Datatype type = row_type(1, length);
  fill(0);
  if (is_sender) {
    MPI_Request request;
    MPI_Bsend(sent, 1, type, partner, 0, MPI_COMM_WORLD);
    MPI_Ibsend(sent, 1, type, partner, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  for (int message = 0; message < 2 && !is_sender; ++message) {
    MPI_Recv(received, length, MPI_INT, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    verify(received, length, 0, partner, 1);
  }
  MPI_Type_free(&type);
}

static void alltoallw(int length) {
  const int ranks = world_size();
  const int counts[max_ranks] = {1, 1, 1, 1};
  const int displacements[max_ranks] = {0};
  MPI_Datatype types[max_ranks];
  for (int other = 0; other < ranks; ++other) {
    types[other] = row_type(other, length);
  }
  fill(0);
  MPI_Alltoallw(sent, counts, displacements, types, received, counts, displacements, types, MPI_COMM_WORLD);
  for (int other = 0; other < ranks; ++other) {
    verify(&received[(size_t)other * length], length, 0, other, world_rank());
    MPI_Type_free(&types[other]);
  }
}

// The message fills every other word, and ends one word short of the datatype.
static void matched_gaps(int length) {
  int* const words = calloc(2 * (size_t)length + 2, sizeof(int));
  MPI_Datatype every_other;
  MPI_Barrier(MPI_COMM_SELF);  // This moves its object from libmpi into the program.
  MPI_Type_vector(length + 1, 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  for (int round = 1; round <= 2; ++round) {
    if (is_sender) {
      for (int index = 0; index < length; ++index) {
        words[index] = round + index;
      }
      MPI_Send(words, length, MPI_INT, partner, round, MPI_COMM_WORLD);
      continue;
    }
    MPI_Message message;
    MPI_Request request;
    MPI_Status status;
    MPI_Mprobe(partner, round, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    if (round == 1) {
      MPI_Mrecv(words, 1, every_other, &message, &status);
    } else {
      MPI_Imrecv(words, 1, every_other, &message, &request);
      MPI_Wait(&request, &status);
    }
    int count = 0;
    MPI_Get_elements(&status, every_other, &count);
    EXPECT_EQUAL(count, length);
    EXPECT_EQUAL(status.MPI_TAG, round);
    for (int index = 0; index < 2 * length + 2; ++index) {
      EXPECT_EQUAL(words[index], index % 2 == 0 && index < 2 * length ? round + index / 2 : 0);
    }
  }
  MPI_Type_free(&every_other);
  free(words);
}

static void matched_probe(int length) {
  fill(0);
  if (is_sender) {
    MPI_Request request;
    MPI_Issend(sent, length, MPI_INT, partner, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    MPI_Message message;
    MPI_Mprobe(partner, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(received, length, MPI_INT, &message, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(message == MPI_MESSAGE_NULL, 1);
    verify(received, length, 0, partner, 0);
  }
}

// An MPI may decline to cancel a send, and must then deliver it.
static void cancelled_send(int length) {
  int cancelled = 0;
  MPI_Request request;
  MPI_Status status;
  fill(0);
  if (is_sender) {
    MPI_Isend(sent, length, MPI_INT, partner, 0, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    if (cancelled) {
      MPI_Send(sent, length, MPI_INT, partner, 0, MPI_COMM_WORLD);
    }
  } else {
    MPI_Recv(received, length, MPI_INT, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    verify(received, length, 0, partner, 0);
  }
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(int length);
  } cases[] = {{"persistent", persistent},       {"buffered", buffered},         {"alltoallw", alltoallw},
               {"matched-probe", matched_probe}, {"matched-gaps", matched_gaps}, {"cancelled-send", cancelled_send}};
  static char attached[16 * sizeof sent];

  MPI_Init(&argc, &argv);
  const int half = world_size() / 2;
  EXPECT_EQUAL(world_size() == 2 || world_size() == max_ranks, 1);
  is_sender = world_rank() < half;
  partner = world_rank() + (is_sender ? half : -half);
  MPI_Buffer_attach(attached, sizeof attached);
  for (size_t each = 0; each < sizeof cases / sizeof *cases; ++each) {
    int is_wanted = argc == 1;
    for (int argument = 1; argument < argc; ++argument) {
      is_wanted |= strcmp(argv[argument], cases[each].name) == 0;
    }
    for (size_t size = 0; is_wanted && size < sizeof row_lengths / sizeof *row_lengths; ++size) {
      cases[each].run(row_lengths[size]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_wanted && world_rank() == 0) {
      printf("%s is right\n", cases[each].name);
    }
  }
  MPI_Finalize();
  return 0;
}
