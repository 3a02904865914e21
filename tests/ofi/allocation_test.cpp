// The steady state of small operations allocates nothing. A sanitizer owns malloc, so its builds leave this out.
#include <atomic>

#include "ofi/fixture.hpp"

namespace {
std::atomic<size_t> allocations = 0;
}

// These stand in for the C library's in the whole process, and so for operator new as well.
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void* calloc(size_t count, size_t size) noexcept { return ++allocations, __libc_calloc(count, size); }
void* realloc(void* block, size_t size) noexcept { return ++allocations, __libc_realloc(block, size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept { return ++allocations, __libc_memalign(alignment, size); }
}
#pragma GCC visibility pop

namespace weft::test {
namespace {

using Allocation = WithPair;
WEFT_ON_PATHS(Allocation, all_paths);

TEST_P(Allocation, IsSeenInsideTheProvider) {
  const size_t before = allocations;
  const auto counter = a.domain->open_counter();
  EXPECT_GT(allocations, before);
}

TEST_P(Allocation, NeverHappensForSmallOperationsOnceWarm) {
  uint64_t word = 0;
  uint64_t operand = 1;
  uint64_t result = 0;
  const auto region = b.domain->expose(bytes_of(word), 1);
  const auto run = [&](size_t rounds, uint64_t burst) {
    for (size_t round = 0; round < rounds; ++round) {
      // The odd tags arrive before their receives are posted.
      for (uint64_t tag = 0; tag < burst; ++tag) {
        WEFT_POST(fi_tinjectdata(a, &operand, 8, 0, to_b, 2 * tag + 1));
        post_receive(b, {.buffer = bytes_of(result), .tag = 2 * tag});
        post_send(a, {.buffer = bytes_of(operand), .peer = to_b, .tag = 2 * tag});
      }
      b.rx.drain(burst);
      for (uint64_t tag = 0; tag < burst; ++tag) {
        post_receive(b, {.buffer = bytes_of(result), .tag = 2 * tag + 1});
        post_write(a, {.buffer = bytes_of(operand), .peer = to_b, .key = 1});
        post_read(a, {.buffer = bytes_of(result), .peer = to_b, .key = 1});
        WEFT_POST(fi_fetch_atomic(a, &operand, 1, nullptr, &result, nullptr, to_b, 0, 1, FI_UINT64, FI_SUM, nullptr));
      }
      b.rx.drain(burst);
      a.tx.drain(4 * burst);
    }
  };
  run(100, 64);
  run(1000, 4);
  // A buffer may still grow once, when a busy machine lets more pile up than ever before.
  size_t count = SIZE_MAX;
  for (int pass = 0; pass < 3 && count != 0; ++pass) {
    const size_t before = allocations;
    run(1000, 4);
    run(50, 64);
    count = allocations - before;
  }
  EXPECT_EQ(count, 0U);
}

}  // namespace
}  // namespace weft::test
