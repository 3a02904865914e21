// place_pmi2 [abort | kill | vanish | extensions]: see place.h. A client of Slurm's libpmi2.

#include <slurm/pmi2.h>

#include "place.h"

enum { max_ranks = 256 };

// Launchers cut a value like this one short.
#define AWKWARD " a;b c=$(d) "

static void read_node_map(int size, int* node_of_rank) {
  char mapping[PMI2_MAX_VALLEN];
  int found = 0;
  REQUIRE(PMI2_Info_GetJobAttr("PMI_process_mapping", mapping, sizeof mapping, &found) == PMI2_SUCCESS && found);
  int rank = 0;
  for (char* block = strstr(mapping, ",("); block != NULL; block = strstr(block, ",(")) {
    const long first = strtol(block + 2, &block, 10);
    const long nodes = strtol(block + 1, &block, 10);
    const long each = strtol(block + 1, &block, 10);
    for (long slot = 0; slot < nodes * each && rank < size; ++slot) {
      node_of_rank[rank++] = (int)(first + slot / each);
    }
  }
  REQUIRE(rank == size);
}

// The node's first rank tells the others its number, with no fence in between.
static void check_node_attribute(int rank, int leader) {
  char value[PMI2_MAX_VALLEN];
  if (rank == leader) {
    snprintf(value, sizeof value, "%d", rank);
    REQUIRE(PMI2_Info_PutNodeAttr("leader", value) == PMI2_SUCCESS);
  }
  int found = 0;
  REQUIRE(PMI2_Info_GetNodeAttr("leader", value, sizeof value, &found, 1) == PMI2_SUCCESS && found);
  REQUIRE(strtol(value, NULL, 10) == leader);
  REQUIRE(PMI2_Info_GetNodeAttr("absent", value, sizeof value, &found, 0) == PMI2_SUCCESS && !found);
}

static void check_slurm_extensions(int rank, int size) {
  char own[PMI2_MAX_VALLEN];
  char left[PMI2_MAX_VALLEN];
  char right[PMI2_MAX_VALLEN];
  snprintf(own, sizeof own, "%d", rank);
  int place = 0;
  int length = 0;
  REQUIRE(PMIX_Ring(own, &place, &length, left, right, sizeof left) == PMI2_SUCCESS && place == rank);
  REQUIRE(strtol(left, NULL, 10) == (rank + size - 1) % size && strtol(right, NULL, 10) == (rank + 1) % size);
  int found = 0;
  REQUIRE(PMI2_Info_GetJobAttr("PMI_netinfo_of_task", own, sizeof own, &found) == PMI2_SUCCESS && found);
  REQUIRE(strstr(own, ",(eth0,IP_V4,10.77.0.") != NULL);
}

static int sum_ranks(int rank, int size) {
  char job[PMI2_MAX_VALLEN];
  char key[PMI2_MAX_KEYLEN];
  char value[PMI2_MAX_VALLEN];
  REQUIRE(PMI2_Job_GetId(job, sizeof job) == PMI2_SUCCESS);
  snprintf(key, sizeof key, "rank-%d", rank);
  snprintf(value, sizeof value, "%d" AWKWARD, rank);
  REQUIRE(PMI2_KVS_Put(key, value) == PMI2_SUCCESS);
  REQUIRE(PMI2_KVS_Fence() == PMI2_SUCCESS);
  int sum = 0;
  for (int other = 0; other < size; ++other) {
    snprintf(key, sizeof key, "rank-%d", other);
    int length = 0;
    REQUIRE(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, sizeof value, &length) == PMI2_SUCCESS);
    char* rest = NULL;
    sum += (int)strtol(value, &rest, 10);
    REQUIRE(strcmp(rest, AWKWARD) == 0);
  }
  return sum;
}

int main(int argc, char** argv) {
  int spawned = 0;
  int size = 0;
  int rank = 0;
  int application = 0;
  REQUIRE(PMI2_Init(&spawned, &size, &rank, &application) == PMI2_SUCCESS && size <= max_ranks);
  if (rank == size - 1) {
    die_if_asked(argc, argv);
    if (asked_to(argc, argv, "abort")) {
      PMI2_Abort(1, "as asked");
    }
  }
  int node_of_rank[max_ranks] = {0};
  read_node_map(size, node_of_rank);
  int neighbours = 0;
  int leader = rank;
  for (int other = size - 1; other >= 0; --other) {
    if (node_of_rank[other] == node_of_rank[rank]) {
      ++neighbours;
      leader = other;
    }
  }
  check_node_attribute(rank, leader);
  if (asked_to(argc, argv, "extensions")) {
    check_slurm_extensions(rank, size);
  }
  report_place(rank, size, neighbours, sum_ranks(rank, size));
  REQUIRE(PMI2_Finalize() == PMI2_SUCCESS);
}
