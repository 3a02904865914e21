// Passes 8-byte messages between two endpoints of one thread, so that no poll is empty. Prints how many it has counted.
#include <iostream>

#include "support/endpoint.hpp"

namespace {

using weft::test::Pair;

[[gnu::always_inline]] inline bool pass_messages(const Pair& pair, int count) {
  const uint64_t sent = 1;
  uint64_t received = 0;
  fi_cq_tagged_entry entry{};
  for (; count > 0; --count) {
    if (fi_trecv(pair.b, &received, sizeof received, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr) != 0 ||
        fi_tinject(pair.a, &sent, sizeof sent, pair.to_b, 1) != 0 || fi_cq_read(pair.b.rx, &entry, 1) != 1) {
      return false;
    }
  }
  return received == sent;
}

}  // namespace

extern "C" [[gnu::noinline]] bool counted_messages(const Pair& pair, int count) { return pass_messages(pair, count); }

int main() try {
  constexpr int count = 100'000;
  const Pair pair(weft::test::Path::shm, {.caps = FI_TAGGED});
  weft::test::deliver(pair.a, pair.to_b, pair.b);
  // The first ones fill the pools, and give this thread the bias of the locks.
  if (!pass_messages(pair, count / 10) || !counted_messages(pair, count)) {
    std::cerr << "a message was not there at the first poll\n";
    return 1;
  }
  std::cout << count << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
