#include "link/shm/copy_choice.hpp"

#include <gtest/gtest.h>

namespace weft::link::shm {
namespace {

/// How many of 1,000 transfers are single copies, at these costs.
int count_single_copies(CopyChoice& choice, float single_copy_cost, float frames_cost) {
  int count = 0;
  for (int transfer = 0; transfer < 1000; ++transfer) {
    count += choice.is_single_copy() ? 1 : 0;
    // Every third one finds the target busy.
    choice.record((choice.is_single_copy() ? single_copy_cost : frames_cost) * (transfer % 3 == 0 ? 50.0F : 1.0F));
  }
  return count;
}

TEST(CopyChoice, FollowsTheQuickerWayAsThatChanges) {
  CopyChoice choice;
  EXPECT_GT(count_single_copies(choice, 1, 2), 950);
  EXPECT_LT(count_single_copies(choice, 1, 0.8F), 200);
  EXPECT_GT(count_single_copies(choice, 1, 2), 800);
}

}  // namespace
}  // namespace weft::link::shm
