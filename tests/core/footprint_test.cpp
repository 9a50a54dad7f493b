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

  ConstMatrixBatch random_batch() {
    return {between(0, 3), random_view(between(0, 1) == 0), between(-40, 40)};
  }

  static std::multiset<const std::byte*> bytes_of(const ConstMatrixBatch& batch) {
    std::multiset<const std::byte*> bytes;
    for (std::int64_t matrix = 0; matrix < batch.count; ++matrix) {
      ConstMatrixView view = batch.first;
      view.data = static_cast<const std::byte*>(view.data) + matrix * batch.stride * size_of(view.dtype);
      bytes.merge(bytes_of(view));
    }
    return bytes;
  }

  static core::Footprint footprint_of(const ConstMatrixBatch& batch) {
    return core::Footprint(batch.first, batch.count, batch.stride);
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

  template <class View>
  static bool share_a_byte(const View& left, const View& right) {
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

TEST_F(Footprints, MissNoOverlapOfBatches) {
  int told_apart = 0;
  for (int trial = 0; trial < 10000; ++trial) {
    const ConstMatrixBatch left = random_batch();
    const ConstMatrixBatch right = random_batch();
    const bool overlap = footprint_of(left).overlaps(footprint_of(right));
    ASSERT_GE(overlap, share_a_byte(left, right)) << trial;
    const auto bytes = bytes_of(left);
    told_apart += !overlap && !bytes.empty() && !bytes_of(right).empty() ? 1 : 0;
    ASSERT_GE(core::may_overlap_each_other(left.first, left.count, left.stride) ||
                  core::overlaps_itself(left.first),
              std::ranges::adjacent_find(bytes) != bytes.end())
        << trial;
  }
  EXPECT_GT(told_apart, 300);
}

// Queries, keys and values side by side in each token's row: 5 tokens of 3 times 4 heads of 2 elements.
TEST_F(Footprints, TellTheHeadsOfOneBufferApart) {
  const std::array<float, 120> fused{};
  const auto heads = [&](int first) { return strided_batch(row_major(&fused[first], 5, 2, 24), 4, 2); };
  EXPECT_FALSE(core::may_overlap_each_other(heads(0).first, 4, 2));
  for (int first = 0; first <= 16; ++first) {
    EXPECT_EQ(footprint_of(heads(0)).overlaps(footprint_of(heads(first))), first < 8) << first;
  }
}

}  // namespace
}  // namespace repro::tests
