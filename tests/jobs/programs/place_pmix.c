// place_pmix [abort | kill | vanish | unfenced]: see place.h. A client of libpmix that uses it as MPICH does.

#include <strings.h>
// The header needs strings.h and does not include it.
#include <pmix.h>

#include "place.h"

static pmix_proc_t self;

static uint32_t get_number(pmix_rank_t owner, const char* key) {
  pmix_proc_t process = self;
  process.rank = owner;
  pmix_value_t* value = NULL;
  REQUIRE(PMIx_Get(&process, key, NULL, 0, &value) == PMIX_SUCCESS && value->type == PMIX_UINT32);
  const uint32_t number = value->data.uint32;
  free(value);
  return number;
}

static void put_number(pmix_scope_t scope, const char* key, uint32_t number) {
  pmix_value_t value = {PMIX_UINT32, {.uint32 = number}};
  REQUIRE(PMIx_Put(scope, key, &value) == PMIX_SUCCESS && PMIx_Commit() == PMIX_SUCCESS);
}

// Counts the ranks of this node through values and a fence that stay on it.
static int count_neighbours(void) {
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  pmix_proc_t* peers = NULL;
  size_t count = 0;
  REQUIRE(PMIx_Resolve_peers(host, self.nspace, &peers, &count) == PMIX_SUCCESS);
  put_number(PMIX_LOCAL, "here", 1);
  REQUIRE(PMIx_Fence(peers, count, NULL, 0) == PMIX_SUCCESS);
  uint32_t neighbours = 0;
  for (size_t peer = 0; peer < count; ++peer) {
    neighbours += get_number(peers[peer].rank, "here");
  }
  free(peers);
  return (int)neighbours;
}

int main(int argc, char** argv) {
  REQUIRE(PMIx_Init(&self, NULL, 0) == PMIX_SUCCESS);
  const uint32_t size = get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
  if (self.rank == size - 1) {
    die_if_asked(argc, argv);
    if (asked_to(argc, argv, "abort")) {
      PMIx_Abort(abort_status, "as asked", NULL, 0);
    }
  }
  // This fence collects nothing, unlike Open MPI's, so each value is fetched when it is asked for.
  put_number(PMIX_GLOBAL, "number", self.rank);
  REQUIRE(asked_to(argc, argv, "unfenced") || PMIx_Fence(NULL, 0, NULL, 0) == PMIX_SUCCESS);
  uint32_t sum = 0;
  for (pmix_rank_t other = 0; other < size; ++other) {
    sum += get_number(other, "number");
  }
  report_place((int)self.rank, (int)size, count_neighbours(), (int)sum);
  REQUIRE(PMIx_Fence(NULL, 0, NULL, 0) == PMIX_SUCCESS && PMIx_Finalize(NULL, 0) == PMIX_SUCCESS);
}
