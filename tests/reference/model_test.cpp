// The plain model against recorded hardware, the golden fingerprints and MPFR.
#include <cstring>

#include "reference/error_bound.hpp"
#include "reference/exact_mpfr.hpp"
#include "reference/formats.hpp"
#include "reference/ordered_model.hpp"
#include "src/dumps/safetensors.hpp"
#include "src/support/golden.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

// A recorded tensor, as rows of exact values. A vector has one value in each row.
std::vector<std::vector<double>> read_rows(dumps::SafetensorsFile& file, const std::string& key) {
  const compare::TensorInfo& info = file.info(key);
  const std::vector<std::byte> bytes = file.read(key);
  const ConstMatrixView view = row_major(bytes.data(), library_dtype(info.type).value_or(DType::f32),
                                         info.shape.at(0), info.shape.size() > 1 ? info.shape[1] : 1);
  std::vector<std::vector<double>> rows(view.rows);
  for (std::int64_t row = 0; row < view.rows; ++row) rows[row] = reference::row_values(view, row);
  return rows;
}

std::uint64_t f32_bits(double value) { return reference::round_to(value, DType::f32); }

TEST(Model, GivesEveryResultRecordedFromWgmmaAndMmaSync) {
  const auto path = test_data("data/hopper-mma.safetensors");
  if (!path) GTEST_SKIP() << "REPRO_TEST_DATA is not set";
  dumps::SafetensorsFile file(*path);
  int results = 0;
  for (const compare::TensorInfo& info : file.tensors()) {
    const std::string& key = info.name;
    const bool is_bf16 = key.starts_with("bf16.");
    if ((!is_bf16 && !key.starts_with("f16.")) || (!key.ends_with(".wgmma") && !key.ends_with(".mma_sync"))) {
      continue;
    }
    const std::string stem = key.substr(0, key.rfind('.'));
    const auto a = read_rows(file, stem + ".a");
    const auto b = read_rows(file, stem + ".b");
    const auto c = read_rows(file, stem + ".c");
    const auto recorded = read_rows(file, key);
    for (std::size_t i = 0; i < a.size(); ++i) {
      for (std::size_t j = 0; j < b.size(); ++j, ++results) {
        const float sum = reference::chain(Arithmetic::hopper, is_bf16 ? DType::bf16 : DType::f16, a[i], b[j],
                                           static_cast<float>(c[i][j]));
        ASSERT_EQ(f32_bits(sum), f32_bits(recorded[i][j])) << key << " (" << i << ", " << j << ")";
      }
    }
  }
  EXPECT_EQ(results, 2 * 2 * 11 * 64 * 64);
}

class PublishedRecordings : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Each, PublishedRecordings, ::testing::Values("A100", "Ada", "H100", "H200", "B200"),
                         [](const auto& instance) { return instance.param; });

TEST_P(PublishedRecordings, FitTheirOwnArithmeticAlone) {
  const auto path = test_data("data/public/tensor-core-" + GetParam() + ".safetensors");
  if (!path) GTEST_SKIP() << "REPRO_TEST_DATA is not set";
  dumps::SafetensorsFile file(*path);
  for (const DType input : kInputTypes) {
    const std::string stem(name(input));
    const auto a = read_rows(file, stem + ".a");
    const auto b = read_rows(file, stem + ".b");
    const auto c = read_rows(file, stem + ".c");
    const auto d = read_rows(file, stem + ".d");
    ASSERT_EQ(d.size(), 1000U);
    for (const Arithmetic arithmetic : kArithmetics) {
      int mismatches = 0;
      for (std::size_t i = 0; i < d.size(); ++i) {
        const float sum = reference::chain(arithmetic, input, a[i], b[i], static_cast<float>(c[i][0]));
        mismatches += f32_bits(sum) != f32_bits(d[i][0]) ? 1 : 0;
      }
      const bool is_own = (arithmetic == Arithmetic::ampere) == GetParam().starts_with('A');
      EXPECT_EQ(mismatches == 0, is_own)
          << stem << " by " << name(arithmetic) << ": " << mismatches << " differ";
    }
  }
}

TEST(Model, GivesTheGoldenFingerprints) {
  for (const support::GoldenCase& golden : support::golden_cases()) {
    for (const Arithmetic arithmetic : kArithmetics) {
      const std::uint64_t fingerprint = model_result(Sample(golden.spec), arithmetic).fingerprint();
      EXPECT_EQ(fingerprint, golden.fingerprint(arithmetic))
          << name(arithmetic) << " gave 0x" << std::hex << fingerprint << " for " << describe(golden.spec);
    }
  }
}

// The worst ratio of error to bound over a sample's outputs.
double worst_share_of_bound(const Sample& sample, Arithmetic arithmetic) {
  const HostMatrix result = cpu_result(sample, arithmetic);
  double worst = 0;
  for (std::int64_t i = 0; i < sample.spec.m; ++i) {
    const std::vector<double> a = reference::row_values(sample.a.view(), i);
    for (std::int64_t j = 0; j < sample.spec.n; ++j) {
      const std::vector<double> b = reference::row_values(sample.b.view().transposed(), j);
      const double error = reference::dot_error(a, b, reference::value_of(result.bits(i, j), DType::f32));
      const double share =
          error / reference::dot_error_bound(arithmetic, sample.spec.input, a, b, sample.spec.split_k);
      if (!(share <= worst)) worst = std::isnan(share) ? INFINITY : share;
    }
  }
  return worst;
}

TEST(ErrorBound, HoldsAgainstMpfr) {
  for (const Arithmetic arithmetic : kArithmetics) {
    for (const DType input : kInputTypes) {
      for (const Values values :
           {Values::normal, Values::spread, Values::near_two, Values::sparse, Values::tiny}) {
        for (const auto& [k, split_k] : {std::pair{7, 1}, {16, 1}, {100, 4}, {3000, 1}, {3000, 64}}) {
          const Sample sample({.m = 6, .n = 6, .k = k, .input = input, .values = values, .split_k = split_k});
          EXPECT_LE(worst_share_of_bound(sample, arithmetic), 1)
              << name(arithmetic) << ", " << describe(sample.spec);
        }
      }
    }
  }
}

// After a product of 1, every term is just under one unit, and is lost.
TEST(ErrorBound, IsNearlyReached) {
  for (const Arithmetic arithmetic : kArithmetics) {
    Sample sample({.m = 1, .n = 1, .k = 1024});
    sample.a.fill(1.0F);
    sample.b.fill(arithmetic == Arithmetic::hopper ? 0x1.fep-26F : 0x1.fep-25F);
    sample.b.set(0, 0, 1);
    EXPECT_THAT(worst_share_of_bound(sample, arithmetic),
                ::testing::AllOf(::testing::Gt(0.7), ::testing::Le(1)));
  }
}

}  // namespace
}  // namespace repro::tests
