// Each device against the models, at sizes that reach each of a GPU's kernels.
#include <cmath>

#include "tests/selection/selection_testing.hpp"

namespace repro::tests {
namespace {

using namespace cases;
using enum DType;

using SelectionResults = OnEachDevice<SelectionTest>;
REPRO_RUN_ON_EACH_DEVICE(SelectionResults);

TEST_P(SelectionResults, OfRandomCalls) {
  for (std::uint64_t seed = 0; seed < 700 && !HasFailure(); ++seed) {
    expect_models_bits(random_selection_spec(seed, 12000));
  }
}

TEST_P(SelectionResults, OfEmptyCalls) {
  for (const decltype(SelectionSpec::function) function : {decltype(SelectionSpec::function)(PrefixSums{}),
                                                           {Variances{}},
                                                           {Norms{}},
                                                           {Norms{VectorNorm::max}},
                                                           {TopK{0}},
                                                           {Scattering{2}},
                                                           {Scattering{0}},
                                                           {ExpertSort{3}}}) {
    expect_models_bits({function, 3, 0});
    expect_models_bits({function, 0, 3});
  }
  expect_models_bits({ExpertSort{0}, 5, 2});
  expect_models_bits({Draws{}, 0, 2});
}

TEST_P(SelectionResults, OfStatistics) {
  for (const auto& [rows, cols] : std::initializer_list<std::pair<int, int>>{{300, 8},
                                                                             {70, 9},
                                                                             {9, 256},
                                                                             {9, 257},
                                                                             {3, 1000},
                                                                             {2, 2049},
                                                                             {2, 8193},
                                                                             {1, 131072},
                                                                             {1, 600001}}) {
    expect_models_bits({PrefixSums{rows == 2}, rows, cols});
    expect_models_bits({Variances{}, rows, cols, bf16});
    expect_models_bits({Norms{static_cast<VectorNorm>(cols % 3)}, rows, cols, f32, rows == 2 ? f64 : f32});
  }
  expect_models_bits({PrefixSums{}, 5000, 21, f32, f32, Values::spread, Storage::columns});
  expect_models_bits({Variances{}, 5000, 21, f32, f32, Values::spread, Storage::columns});
}

// A GPU's thread takes 32 elements of these at a time.
TEST_P(SelectionResults, OfSpreadsOfAlignedHalves) {
  for (const auto& [rows, cols] : {std::pair{300, 24}, {70, 136}, {3, 4096}, {2, 24584}, {2, 100008}}) {
    expect_models_bits({Variances{}, rows, cols, bf16, f32, Values::spread, Storage::packed_rows});
    for (int norm = 0; norm < 3; ++norm)
      expect_models_bits(
          {Norms{static_cast<VectorNorm>(norm)}, rows, cols, f16, f32, Values::normal, Storage::packed_rows});
  }
}

TEST_P(SelectionResults, OfTopKInShortRows) {
  for (const int cols : {32, 128, 256, 257, 512, 513, 2048}) {
    expect_models_bits({TopK{8}, 13, cols, bf16});
    expect_models_bits({TopK{32, SortOrder::ascending}, 5, cols, f32, f32, Values::any_bits});
  }
}

TEST_P(SelectionResults, OfTopKInLongRows) {
  for (const int k : {1, 50, 1024}) {
    expect_models_bits({TopK{k}, 1, 131072, bf16});
    expect_models_bits({TopK{k}, 2, 50257, f32, f32, Values::special, Storage::packed_rows});
    expect_models_bits({TopK{k, SortOrder::ascending}, 3, 2049, f16, f16, Values::any_bits});
  }
  expect_models_bits({TopK{20}, 70, 16384, bf16});
}

TEST_P(SelectionResults, OfSorts) {
  for (const int cols : {5, 2047, 2048, 2049, 4096, 10000}) {
    expect_models_bits({TopK{cols}, 3, cols, bf16, bf16, Values::special});
    expect_models_bits({TopK{cols, SortOrder::ascending}, 2, cols, f64, f64, Values::any_bits});
  }
  for (const int k : {1025, 3000, 70000}) expect_models_bits({TopK{k}, 2, 70000});
}

TEST_P(SelectionResults, OfSampling) {
  expect_models_bits({Draws{}, 300, 100, f16});
  expect_models_bits({Draws{}, 70, 16384, bf16});
  expect_models_bits({Draws{}, 20, 50257, f32, f32, Values::fine_normal, Storage::packed_rows});
  expect_models_bits({Draws{}, 8, 131072, bf16});
}

// Far more elements tie, or lie close together, than a block can sort.
TEST_P(SelectionResults, OfCrowdedRows) {
  const auto crowd = [&](const SelectionSpec& spec) {
    SelectionSample sample(spec);
    for (std::int64_t row = 0; row < spec.rows; ++row) {
      for (std::int64_t col = 0; col < spec.cols; ++col) {
        const auto step = static_cast<double>(col * 7919 % 5000);
        const std::array<double, 4> kinds{1, col % 1000 == 7 ? step : -HUGE_VAL,
                                          col == 9 ? 5 : 1 + step * 0x1p-23,
                                          col % 3 == 0   ? -1e30
                                          : col % 3 == 1 ? 0.0
                                                         : -0.0};
        sample.inputs[0].set(row, col, kinds[row % kinds.size()]);
      }
    }
    expect_models_bits(sample);
  };
  for (const int cols : {9000, 40000}) {
    crowd({TopK{700}, 4, cols});
    crowd({TopK{3, SortOrder::ascending}, 4, cols});
    crowd({Draws{}, 24, cols});
  }
}

TEST_P(SelectionResults, OfScattering) {
  expect_models_bits({Scattering{5000}, 300, 1032, bf16, bf16});
  expect_models_bits({Scattering{500}, 5000, 40, bf16, f32, Values::spread});
  expect_models_bits({Scattering{3}, 20000, 1, f64, f64, Values::whole_range});
  expect_models_bits({Scattering{40}, 1000, 7, f16, f16, Values::special});
}

TEST_P(SelectionResults, OfSortingByExpert) {
  expect_models_bits({ExpertSort{128}, 1, 8});
  expect_models_bits({ExpertSort{256}, 33, 8});
  expect_models_bits({ExpertSort{8}, 10001, 2});
}

}  // namespace
}  // namespace repro::tests
