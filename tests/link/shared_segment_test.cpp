#include "link/shm/shared_segment.hpp"

#include <gtest/gtest.h>

namespace weft::link::shm {
namespace {

TEST(SharedSegment, ABlockComesBackOnceItsLateReaderIsDoneAndNotBefore) {
  for (const bool reads_it : {true, false}) {
    SharedSegment segment(1);
    const auto pair = std::make_unique<PairMemory>();
    Side& own = pair->sides[0];
    Side& reader = pair->sides[1];
    RingWriter ring(own.ring, 64);
    Lease ended{&ring};
    ASSERT_NE(segment.reserve(ended, 1000, 0), nullptr);
    segment.commit(ended, 1000);
    ring.commit(1000, Stamp::pooled);
    segment.release(ended, LateReader{{}, &reader, &own.ring, ring.position(), getpid()});

    Lease next{&ring};
    EXPECT_EQ(segment.reserve(next, 1000, 0), nullptr);
    reads_it ? own.ring.consumed.store(ring.position()) : reader.gone.store(1);
    EXPECT_NE(segment.reserve(next, 1000, 0), nullptr);
  }
}

}  // namespace
}  // namespace weft::link::shm
