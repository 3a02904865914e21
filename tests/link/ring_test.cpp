#include "link/shm/ring.hpp"

#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <thread>

namespace weft::link::shm {
namespace {

constexpr uint32_t slots = 64;

// Every word of a payload looks like the commit word that its slot will have on the next lap.
uint64_t decoy(uint64_t position, size_t offset) { return Stamp(position + (offset + 8) / 64 + slots, 1, 0).word(); }

size_t next_size(std::minstd_rand& random) {
  return 8 * (random() % (random() % 8 == 0 ? Stamp::inline_bytes_max / 8 + 1 : 16));
}

TEST(Ring, CarriesFramesOfEverySizeBetweenTwoThreads) {
  constexpr int frames = 100'000;
  const auto memory = std::make_unique<RingMemory>();
  const std::jthread writing([&](const std::stop_token& stop) {
    RingWriter writer(*memory, slots);
    std::minstd_rand random(1);
    for (int count = 0; count < frames; ++count) {
      const size_t size = next_size(random);
      std::byte* frame = nullptr;
      while ((frame = writer.reserve(Stamp::slots_for(size))) == nullptr) {
        if (stop.stop_requested()) {
          return;
        }
        std::this_thread::yield();
      }
      for (size_t offset = 0; offset < size; offset += 8) {
        const uint64_t word = decoy(writer.position(), offset);
        std::memcpy(frame + offset, &word, sizeof word);
      }
      writer.commit(size, 0);
    }
  });

  RingReader reader(*memory, slots);
  std::minstd_rand random(1);
  for (int count = 0; count < frames; ++count) {
    Stamp stamp{};
    while (!reader.peek(stamp)) {
      std::this_thread::yield();
    }
    ASSERT_EQ(stamp.bytes(), next_size(random)) << "frame " << count;
    for (size_t offset = 0; offset < stamp.bytes(); offset += 8) {
      const uint64_t word = decoy(stamp.word() >> 32, offset);
      ASSERT_EQ(std::memcmp(reader.frame() + offset, &word, sizeof word), 0) << "frame " << count;
    }
    reader.advance(stamp.slots());
    reader.publish();
  }
}

TEST(Ring, CountsTheTrackedFramesThatWereNotRead) {
  const auto memory = std::make_unique<RingMemory>();
  RingWriter writer(*memory, slots);
  RingReader reader(*memory, slots);
  for (const uint16_t flags :
       {Stamp::flags_for(Stake::completed), Stamp::flags_for(Stake::owed), Stamp::flags_for(Stake::unwatched)}) {
    ASSERT_NE(writer.reserve(Stamp::slots_for(100)), nullptr);
    writer.commit(100, flags);
  }
  EXPECT_EQ(writer.unconsumed().sends, 2U);
  Stamp stamp{};
  ASSERT_TRUE(reader.peek(stamp));
  reader.advance(stamp.slots());
  reader.publish();
  EXPECT_EQ(writer.unconsumed().sends, 1U);
}

}  // namespace
}  // namespace weft::link::shm
