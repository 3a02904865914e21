// What the place_* programs share. Each joins a job by one interface and prints what it learned; its one argument
// makes the last rank misbehave instead.

#pragma once

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { abort_status = 42 };

#define REQUIRE(condition) require_at(condition, #condition, __LINE__)

static inline void require_at(int holds, const char* condition, int line) {
  if (!holds) {
    fprintf(stderr, "line %d: %s does not hold\n", line, condition);
    exit(EXIT_FAILURE);
  }
}

static inline int asked_to(int argc, char** argv, const char* deed) { return argc > 1 && strcmp(argv[1], deed) == 0; }

static inline void die_if_asked(int argc, char** argv) {
  if (asked_to(argc, argv, "kill")) {
    raise(SIGKILL);
  }
  if (asked_to(argc, argv, "fail")) {
    _exit(EXIT_FAILURE);
  }
  if (asked_to(argc, argv, "vanish")) {
    _exit(EXIT_SUCCESS);
  }
}

// `neighbours` counts the ranks of this node, and `sum` adds up the rank numbers that all ranks sent.
static inline void report_place(int rank, int size, int neighbours, int sum) {
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  printf("rank %d of %d on %s with %d sum %d\n", rank, size, host, neighbours, sum);
  fflush(stdout);
}
