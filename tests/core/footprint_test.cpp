// Overlap, against a list of every byte.
#include "src/core/footprint.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>

namespace repro::tests {
namespace {

class Footprints : public ::testing::Test {
 protected:
  std::int64_t between(int least, int greatest) {
    return least + static_cast<int>(engine_() % (greatest - least + 1));
  }

  ConstMatrixView random_view(bool contiguous_lines) {
    const DType dtype = between(0, 1) == 0 ? DType::f16 : DType::f32;
    const std::int64_t col_stride = contiguous_lines ? 2 * between(0, 1) - 1 : between(-4, 4);
    const ConstMatrixView view{&memory_[1024 + between(-30, 30) * size_of(dtype)],
                               dtype,
                               between(0, 5),
                               between(0, 5),
                               between(-14, 14),
                               col_stride};
    return between(0, 1) == 0 ? view : view.transposed();
  }

  static std::multiset<const std::byte*> bytes_of(const ConstMatrixView& view) {
    std::multiset<const std::byte*> bytes;
    for (std::int64_t i = 0; i < view.rows * view.cols; ++i) {
      const std::int64_t index = i / view.cols * view.row_stride + i % view.cols * view.col_stride;
      for (int byte = 0; byte < size_of(view.dtype); ++byte) {
        bytes.insert(static_cast<const std::byte*>(view.data) + index * size_of(view.dtype) + byte);
      }
    }
    return bytes;
  }

  static bool share_a_byte(const ConstMatrixView& left, const ConstMatrixView& right) {
    const auto bytes = bytes_of(left);
    return std::ranges::any_of(bytes_of(right), [&](const std::byte* byte) { return bytes.contains(byte); });
  }

 private:
  std::mt19937_64 engine_{1};
  alignas(4) std::array<std::byte, 2048> memory_{};
};

TEST_F(Footprints, AreExactForContiguousLines) {
  for (int trial = 0; trial < 20000; ++trial) {
    const ConstMatrixView left = random_view(true);
    const ConstMatrixView right = random_view(true);
    ASSERT_EQ(core::Footprint(left).overlaps(core::Footprint(right)), share_a_byte(left, right)) << trial;
  }
}

TEST_F(Footprints, MissNoOverlapAtAnyStrides) {
  for (int trial = 0; trial < 20000; ++trial) {
    const ConstMatrixView left = random_view(false);
    const ConstMatrixView right = random_view(false);
    ASSERT_GE(core::Footprint(left).overlaps(core::Footprint(right)), share_a_byte(left, right)) << trial;
  }
}

TEST_F(Footprints, FindExactlyTheViewsThatOverlapThemselves) {
  for (int trial = 0; trial < 20000; ++trial) {
    const ConstMatrixView view = random_view(false);
    const auto bytes = bytes_of(view);
    ASSERT_EQ(core::overlaps_itself(view), std::ranges::adjacent_find(bytes) != bytes.end()) << trial;
  }
}

}  // namespace
}  // namespace repro::tests
