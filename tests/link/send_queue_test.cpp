#include "link/tcp/send_queue.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <random>

namespace weft::link::tcp {
namespace {

TEST(SendQueue, KnowsWhichBytesWereUnmappedBeforeTheyCameBack) {
  constexpr size_t size = 1 << 16;
  void* const memory = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  SendQueue queue;
  ASSERT_NE(queue.reserve(1), nullptr);
  queue.lend({static_cast<std::byte*>(memory), size});
  EXPECT_FALSE(queue.has_lost_from(0));
  munmap(memory, size);
  ASSERT_TRUE(queue.copy_loans());
  EXPECT_TRUE(queue.has_lost_from(size - 1));
  EXPECT_FALSE(queue.has_lost_from(size));
}

// The model is the session's whole stream, of which nothing is ever forgotten, and three positions in it.
TEST(SendQueue, OffersExactlyTheBytesThatAreDue) {
  std::mt19937 random(1);
  std::vector<std::byte> stream(4 << 20);
  std::generate(stream.begin(), stream.end(), [&] { return static_cast<std::byte>(random()); });
  size_t acknowledged = 0;
  size_t written = 0;
  size_t end = 0;
  std::vector<size_t> marks;
  SendQueue queue;

  while (end < stream.size() - 4000) {
    const size_t choice = random() % 16;
    if (choice < 7) {
      const size_t size = 1 + random() % 300;
      std::memcpy(queue.reserve(size + random() % 2000), &stream[end], size);
      queue.append(size);
      end += size;
      if (choice == 0) {
        const size_t lent = 1 + random() % 3000;
        queue.lend(Bytes(stream).subspan(std::exchange(end, end + lent), lent));
      } else if (choice == 1) {
        queue.mark(Stake::completed);
        marks.push_back(end);
      }
    } else if (choice < 12) {
      std::array<iovec, 3> parts{};
      size_t offered = 0;
      const size_t count = queue.gather(queue.written(), queue.end(), parts);
      for (const iovec& part : std::span(parts).first(count)) {
        ASSERT_EQ(std::memcmp(part.iov_base, &stream[written + offered], part.iov_len), 0) << "at " << written;
        offered += part.iov_len;
      }
      ASSERT_TRUE(count == parts.size() ? written + offered <= end : written + offered == end);
      const size_t taken = std::min<size_t>(offered, random() % 4000);
      queue.wrote(taken);
      written += taken;
    } else if (choice < 14) {
      ASSERT_FALSE(queue.acknowledge(written + 1));
      ASSERT_FALSE(queue.acknowledge(acknowledged - 1));
      acknowledged = choice == 12 ? written : acknowledged + random() % (written - acknowledged + 1);
      ASSERT_TRUE(queue.acknowledge(acknowledged));
      std::erase_if(marks, [&](size_t mark) { return mark <= acknowledged; });
    } else if (choice == 14) {
      queue.rewind();
      written = acknowledged;
    } else {
      queue.shrink();
    }
    ASSERT_EQ(queue.end(), end);
    ASSERT_EQ(queue.marks_past(acknowledged).sends, marks.size());
    ASSERT_LE(queue.copied_bytes(), end - acknowledged);
  }
}

}  // namespace
}  // namespace weft::link::tcp
