// NCCL's groups need no GPU, so this shows on any machine whether the installed release can still be asked.
#include "src/ranks/nccl_group.hpp"

#include <gtest/gtest.h>

namespace repro::tests {
namespace {

TEST(NcclGroups, AreSeenAtAnyDepthAndLeftAsTheyWere) {
  EXPECT_FALSE(is_inside_nccl_group());
  EXPECT_TRUE(is_left_by_group_check(ncclGetLastError(nullptr)));
  for (int depth = 0; depth < 3; ++depth) ASSERT_EQ(ncclGroupStart(), ncclSuccess);
  for (int depth = 0; depth < 3; ++depth) {
    EXPECT_TRUE(is_inside_nccl_group());
    EXPECT_EQ(ncclGroupEnd(), ncclSuccess);
  }
  EXPECT_FALSE(is_inside_nccl_group());
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
}

}  // namespace
}  // namespace repro::tests
