#include "layer.hpp"

#include <repro/gtest.hpp>
#include <repro/reference.hpp>
#include <vector>

namespace {

constexpr int kRows = 8;
constexpr int kDepth = 256;
constexpr int kCols = 16;

struct Linear : testing::Test {
  std::vector<repro::BFloat16> inputs = std::vector<repro::BFloat16>(kRows * kDepth);
  std::vector<repro::BFloat16> weights = std::vector<repro::BFloat16>(kDepth * kCols);
  repro::MatrixView x = repro::row_major(inputs.data(), kRows, kDepth);
  repro::MatrixView w = repro::row_major(weights.data(), kDepth, kCols);
};

TEST_F(Linear, GivesTheSameBitsHoweverItIsCalled) {
  repro::fill_order_sensitive(x, w, /*seed=*/1);
  const repro::FunctionUnderTest subject{
      .function = [](const repro::Operands& call) { linear(call.batch[0], call.shared[0], call.output); },
      .batch = {x},
      .shared = {w},
      .output_cols = kCols};
  EXPECT_THAT(repro::check_repeats(subject), repro::Passes());
  EXPECT_THAT(repro::check_batch_sizes(subject), repro::Passes());
  EXPECT_THAT(repro::check_row_positions(subject), repro::Passes());
  EXPECT_THAT(repro::check_alignments(subject), repro::Passes());
}

TEST_F(Linear, IsWithinOneUlpOfTheExactResult) {
  repro::fill_normal(x, /*seed=*/1);
  repro::fill_normal(w, /*seed=*/2);
  std::vector<repro::BFloat16> actual(kRows * kCols), exact(kRows * kCols);
  linear(x, w, repro::row_major(actual.data(), kRows, kCols));
  repro::reference::gemm(x, w, repro::row_major(exact.data(), kRows, kCols));
  EXPECT_THAT(actual, repro::WithinUlps(exact, 1));
}

TEST_F(Linear, IsExactForSmallIntegers) {
  const std::vector<repro::BFloat16> two_and_four{{0x4000}, {0x4080}};
  float y = 0;
  linear(repro::row_major(two_and_four.data(), 1, 2), repro::row_major(two_and_four.data(), 2, 1),
         repro::row_major(&y, 1, 1));
  EXPECT_THAT(y, repro::BitEq(20.0F));
}

}  // namespace
