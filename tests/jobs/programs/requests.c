// Corners of MPI's requests, between two ranks. Rank 0 prints the name of each that is right.

#include <pthread.h>
#include <stdlib.h>

#include "mpi_test.h"

enum { large = 300000, threads = 3, rounds = 300 };

static int rank;
static int peer;
static int sent[2 * large];
static int received[2 * large];

// MPI does not promise that this ends, but programs rely on it for the sizes at which Open MPI's TCP lets it.
static void head_to_head(void) {
  MPI_Send(sent, 8000, MPI_INT, peer, 0, MPI_COMM_WORLD);
  MPI_Recv(received, 8000, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  EXPECT_EQUAL(received[7999], 7999);
}

// The datatype and the communicator are freed while the requests still need them.
static void gaps(void) {
  for (int count = 10; count <= large; count *= large / 10) {
    MPI_Datatype every_other;
    MPI_Comm communicator;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Type_vector(count, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Comm_dup(MPI_COMM_WORLD, &communicator);
    received[0] = received[2] = -1;
    MPI_Irecv(received + 1, 1, every_other, MPI_ANY_SOURCE, MPI_ANY_TAG, communicator, &requests[0]);
    MPI_Barrier(communicator);  // Its messages must not match that receive.
    MPI_Isend(sent, 1, every_other, peer, count, communicator, &requests[1]);
    MPI_Type_free(&every_other);
    MPI_Comm_free(&communicator);
    MPI_Waitall(2, requests, statuses);
    EXPECT_EQUAL(statuses[0].MPI_SOURCE, peer);
    EXPECT_EQUAL(statuses[0].MPI_TAG, count);
    EXPECT_EQUAL(received[2], -1);
    EXPECT_EQUAL(received[2 * count - 1], 2 * count - 2);
  }
}

static void truncation(void) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  for (int count = 10; count <= large; count *= large / 10) {
    received[count - 1] = -1;
    const int result = rank == 0 ? MPI_Recv(received, count - 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
                                 : MPI_Send(sent, count, MPI_INT, peer, 0, MPI_COMM_WORLD);
    EXPECT_EQUAL(result, rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    EXPECT_EQUAL(received[count - 1], -1);
  }
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

static void cancelled_receive(void) {
  MPI_Request request;
  MPI_Status status;
  int is_cancelled = 0;
  MPI_Irecv(received, 1, MPI_INT, peer, 1, MPI_COMM_WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &is_cancelled);
  EXPECT_EQUAL(is_cancelled, 1);
}

static void synchronous_send(void) {
  MPI_Request request;
  MPI_Status status;
  int is_done = 0;
  int count = 0;
  MPI_Issend(sent, 3, MPI_INT, peer, 2, MPI_COMM_WORLD, &request);
  MPI_Probe(MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &status);
  MPI_Get_count(&status, MPI_INT, &count);
  MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  EXPECT_EQUAL(count, 3);
  EXPECT_EQUAL(is_done, 0);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Recv(received, 3, MPI_INT, status.MPI_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void* claim_messages(void* sum) {
  for (int round = 0; round < rounds; ++round) {
    MPI_Message message;
    int number = 0;
    MPI_Send(&round, 1, MPI_INT, peer, 3, MPI_COMM_WORLD);
    MPI_Mprobe(peer, 3, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&number, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    *(long*)sum += number;
  }
  return NULL;
}

static void several_threads(void) {
  pthread_t workers[threads];
  long sums[threads] = {0};
  long total = 0;
  for (int index = 0; index < threads; ++index) {
    pthread_create(&workers[index], NULL, claim_messages, &sums[index]);
  }
  for (int index = 0; index < threads; ++index) {
    pthread_join(workers[index], NULL);
    total += sums[index];
  }
  EXPECT_EQUAL(total, threads * rounds * (rounds - 1) / 2);
}

// Memory for packing messages this large is used again. The datatype has the same words over and over.
static void huge_with_gaps(void) {
  for (int copies = 30; copies <= 32; ++copies) {
    MPI_Datatype repeated;
    MPI_Type_vector(copies % 2 == 0 ? copies : 29, large, 0, MPI_INT, &repeated);
    MPI_Type_commit(&repeated);
    if (rank == 0) {
      MPI_Send(sent + copies, 1, repeated, peer, 0, MPI_COMM_WORLD);
    } else {
      int* const all = malloc(sizeof(int) * large * copies);
      MPI_Recv(all, large * copies, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      EXPECT_EQUAL(all[28 * large + 5], copies + 5);
      free(all);
    }
    MPI_Type_free(&repeated);
  }
}

// The second communicator gets the number of the first.
static void message_left_over(void) {
  for (int round = 0; round < 2; ++round) {
    MPI_Comm duplicate;
    MPI_Comm_dup(MPI_COMM_WORLD, &duplicate);
    MPI_Send(&round, 1, MPI_INT, peer, 0, duplicate);
    MPI_Probe(peer, 0, duplicate, MPI_STATUS_IGNORE);
    if (round == 1) {
      MPI_Recv(received, 1, MPI_INT, peer, 0, duplicate, MPI_STATUS_IGNORE);
      EXPECT_EQUAL(received[0], 1);
    }
    MPI_Comm_free(&duplicate);
  }
}

int main(int argc, char** argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  rank = world_rank();
  peer = 1 - rank;
  for (int index = 0; index < 2 * large; ++index) {
    sent[index] = index;
  }
  RUN_CASE(head_to_head);
  RUN_CASE(gaps);
  RUN_CASE(huge_with_gaps);
  RUN_CASE(truncation);
  RUN_CASE(cancelled_receive);
  RUN_CASE(synchronous_send);
  RUN_CASE(several_threads);
  RUN_CASE(message_left_over);
  MPI_Finalize();
  return 0;
}
