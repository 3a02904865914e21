// Two ranks send data with gaps in every way that weft carries it: in one frame and in many, expected and not, to and
// from plain bytes, and into a receive that is too short. The elements do not divide any frame's size.

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "mpi_test.h"

typedef struct {
  char letter;
  long double number;
  short count;
} Record;
enum { packed_bytes = sizeof(char) + sizeof(long double) + sizeof(short), untouched = 0x5a };

static MPI_Datatype record_type(void) {
  const int lengths[] = {1, 1, 1};
  const MPI_Aint offsets[] = {offsetof(Record, letter), offsetof(Record, number), offsetof(Record, count)};
  const MPI_Datatype types[] = {MPI_CHAR, MPI_LONG_DOUBLE, MPI_SHORT};
  MPI_Datatype type;
  MPI_Type_create_struct(3, lengths, offsets, types, &type);
  MPI_Type_commit(&type);
  return type;
}

static void convert(int packs, Record* array, int count, MPI_Datatype type, char* bytes) {
  int position = 0;
  if (packs) {
    MPI_Pack(array, count, type, bytes, count * packed_bytes, &position, MPI_COMM_WORLD);
  } else {
    MPI_Unpack(bytes, count * packed_bytes, &position, array, count, type, MPI_COMM_WORLD);
  }
}

static void transfer(int rank, int peer, MPI_Datatype type, int count, int way) {
  const int sends_bytes = way & 1;
  const int receives_bytes = way & 2;
  const int is_late = way & 4;
  const int kept = way & 8 ? count - count / 3 : count;
  const size_t size = sizeof(Record) * (size_t)count;
  Record* const sent = malloc(size);
  Record* const expected = memset(malloc(size), untouched, size);
  Record* const received = memset(malloc(size), untouched, size);
  char* const out = malloc(size);
  char* const in = malloc(size);
  for (size_t index = 0; index < size; ++index) {
    ((unsigned char*)sent)[index] = (unsigned char)(index * 7 + index / 251 + (size_t)way);
  }
  convert(1, sent, count, type, out);
  convert(0, expected, kept, type, out);

  MPI_Request send = MPI_REQUEST_NULL;
  if (rank == 0) {
    MPI_Isend(sends_bytes ? (void*)out : sent, sends_bytes ? count * packed_bytes : count,
              sends_bytes ? MPI_PACKED : type, peer, way, MPI_COMM_WORLD, &send);
  }
  if (rank == peer) {
    if (is_late) {
      MPI_Probe(0, way, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    const int result = MPI_Recv(receives_bytes ? (void*)in : received, receives_bytes ? kept * packed_bytes : kept,
                                receives_bytes ? MPI_PACKED : type, 0, way, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (receives_bytes) {
      convert(0, received, kept, type, in);
    }
    EXPECT_EQUAL(result, kept == count ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
    EXPECT_EQUAL(memcmp((char*)received, (char*)expected, size), 0);
  }
  EXPECT_EQUAL(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
  MPI_Barrier(MPI_COMM_WORLD);
  free(in);
  free(out);
  free(received);
  free(expected);
  free(sent);
}

// The widest predefined type, in frames whose size it does not divide.
static void wide_elements(void) {
  enum { count = 2001, words = sizeof(long double _Complex) / sizeof(long) };
  static long memory[2 * count][words];
  MPI_Datatype every_other;
  MPI_Type_vector(count, 1, 2, MPI_C_LONG_DOUBLE_COMPLEX, &every_other);
  MPI_Type_commit(&every_other);
  if (world_rank() == 0) {
    for (int index = 0; index < count; ++index) {
      memory[index][0] = memory[index][words - 1] = index + 1;
    }
    MPI_Send(memory, count, MPI_C_LONG_DOUBLE_COMPLEX, 1, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(memory, 1, every_other, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int index = 0; index < 2 * count; ++index) {
      EXPECT_EQUAL(memory[index][0] + memory[index][words - 1], index % 2 == 0 ? index + 2 : 0);
    }
  }
  MPI_Type_free(&every_other);
}

// A predefined type can have gaps too.
static void pairs(void) {
  const int rank = world_rank();
  struct {
    short value;
    int index;
  } sent[2] = {{1, 2}, {3, 4}}, received[2];
  for (int round = 0; round < 2000; ++round) {
    memset(received, 0, sizeof received);
    MPI_Sendrecv(sent, 2, MPI_SHORT_INT, 1 - rank, 0, received, 2, MPI_SHORT_INT, 1 - rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    EXPECT_EQUAL(received[0].value * 1000 + received[0].index * 100 + received[1].value * 10 + received[1].index, 1234);
  }
}

static void records(void) {
  const int rank = world_rank();
  MPI_Datatype type = record_type();
  const int counts[] = {1, 53, 54, 1001, 5003, 20011, 70001};
  for (size_t index = 0; index < sizeof counts / sizeof *counts; ++index) {
    for (int way = 0; way < 16; ++way) {
      transfer(rank, 0, type, counts[index], way);
      transfer(rank, 1, type, counts[index], way);
    }
  }
  MPI_Type_free(&type);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  RUN_CASE(records);
  RUN_CASE(wide_elements);
  RUN_CASE(pairs);
  MPI_Finalize();
}
