#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <span>

#include "support/bytes.hpp"
#include "support/child.hpp"

/// Runs every test of a suite once on each of `paths`.
#define WEFT_ON_PATHS(suite, paths) \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::ValuesIn(paths), ::testing::PrintToStringParamName())

namespace weft::test {

/// The key that a test gives its region.
inline constexpr uint64_t key = 7;

/// For tests that open their own endpoints.
using OnPath = ::testing::TestWithParam<Path>;

/// Gives a test the endpoints a and b on its path.
class WithPair : public OnPath, public Pair {
 protected:
  explicit WithPair(const Options& options = {}) : Pair(GetParam(), options) {}
};

/// For tests with a Child on node_for(GetParam()), so that TCP really crosses between nodes.
class BetweenProcesses : public OnPath {
 protected:
  void SetUp() override;
  static std::string node() { return node_for(GetParam()); }

 private:
  PathSettings settings_{GetParam() == Path::tcp ? Path::shm : GetParam()};
};

/// For what does not depend on how large payloads are copied.
inline constexpr std::array shm_and_tcp{Path::shm, Path::tcp};

/// Either side of a cache line, the inject limit, a page, and likely sizes of rings, chunks and socket buffers.
inline constexpr std::array<size_t, 22> telling_sizes{
    0,   1,          7,    8,    31,   32,      33,          40,           41,       63,
    64,  65,         1023, 1024, 1025, 4 * KiB, 8 * KiB + 1, 16 * KiB + 1, 64 * KiB, 256 * KiB + 3,
    MiB, 3 * MiB + 5};
/// One size for each protocol: within a cache line, eager, and by rendezvous.
inline constexpr std::array<size_t, 3> protocol_sizes{8, 3000, MiB + 1};

template <typename Value>
std::span<uint8_t> bytes_of(Value& value) {
  return {reinterpret_cast<uint8_t*>(&value), sizeof value};
}

/// The arguments of fi_sendmsg, fi_recvmsg and their tagged forms, which a `tag` selects.
struct Message {
  std::span<uint8_t> buffer;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  std::optional<uint64_t> tag;
  uint64_t ignore = 0;
  uint64_t data = 0;
  void* context = nullptr;
  uint64_t flags = 0;
};
inline constexpr std::array<std::optional<uint64_t>, 2> plain_and_tagged{std::nullopt, 0xfedcba9876543210};

ssize_t try_send(fid_ep* endpoint, const Message& message);
void post_send(fid_ep* endpoint, const Message& message);
void post_receive(fid_ep* endpoint, const Message& message);
/// Returns once a message with `tag` waits unexpected, with what FI_PEEK says of it.
Completion await_arrival(const Endpoint& endpoint, uint64_t tag);

/// The arguments of fi_writemsg and fi_readmsg.
struct Access {
  std::span<uint8_t> buffer;
  fi_addr_t peer = 0;
  uint64_t address = 0;
  uint64_t key = 0;
  uint64_t data = 0;
  void* context = nullptr;
  uint64_t flags = FI_DELIVERY_COMPLETE;
};
void post_write(fid_ep* endpoint, const Access& access);
void post_read(fid_ep* endpoint, const Access& access);
/// Adds the 64-bit words of the buffer to the target's.
void post_sum(fid_ep* endpoint, const Access& access);

/// Cuts `buffer` into pieces that end at the given offsets, and a last one.
std::vector<iovec> cut(std::span<uint8_t> buffer, std::initializer_list<size_t> ends);

/// Gives the attribute its own copy of an authorization key, as fi_freeinfo expects.
template <typename Attribute>
void set_auth_key(Attribute& attribute, const std::string& key) {
  free(attribute.auth_key);
  attribute.auth_key = reinterpret_cast<uint8_t*>(strdup(key.c_str()));
  attribute.auth_key_size = key.size();
}

/// Anonymous memory. With MAP_SHARED, children that are started later share it.
class Pages : public std::span<uint8_t> {
 public:
  explicit Pages(size_t size, int flags = MAP_PRIVATE);
  Pages(const Pages&) = delete;
  ~Pages() { munmap(data(), size()); }
};

/// Runs `body` on `count` threads and joins them. An exception on any fails the test.
void run_threads(size_t count, const std::function<void(size_t)>& body);

/// Sleeps in fi_cq_sread for one good entry.
fi_cq_tagged_entry sleep_for_entry(fid_cq* queue);

}  // namespace weft::test
