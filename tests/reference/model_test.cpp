// The plain model against recorded hardware and MPFR.
#include <cstring>

#include "reference/error_bound.hpp"
#include "reference/exact_mpfr.hpp"
#include "reference/formats.hpp"
#include "reference/ordered_model.hpp"
#include "src/dumps/named_tensors.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

// A recorded tensor, as rows of exact values. A vector has one value in each row.
std::vector<std::vector<double>> read_rows(dumps::NamedTensors& file, const std::string& key) {
  const compare::TensorInfo& info = file.info(key);
  const std::vector<std::byte> bytes = file.read(key);
  const ConstMatrixView view = row_major(bytes.data(), library_dtype(info.type).value_or(DType::f32),
                                         info.shape.at(0), info.shape.size() > 1 ? info.shape[1] : 1);
  const bool is_factor = key.ends_with(".a") || key.ends_with(".b");
  std::vector<std::vector<double>> rows(view.rows);
  for (std::int64_t row = 0; row < view.rows; ++row) {
    rows[row] =
        is_factor ? reference::factors(Arithmetic::hopper, view, row) : reference::row_values(view, row);
  }
  return rows;
}

DType recorded_type(const dumps::NamedTensors& file, const std::string& stem) {
  return library_dtype(file.info(stem + ".a").type).value_or(DType::f64);
}

std::uint64_t f32_bits(double value) { return reference::round_to(value, DType::f32); }

void expect_wgmmas_and_mma_syncs_results(const std::filesystem::path& path, int count) {
  dumps::NamedTensors file(path);
  int results = 0;
  int other_bits_from_mma_sync = 0;
  for (const compare::TensorInfo& info : file.tensors()) {
    if (!info.name.ends_with(".wgmma")) continue;
    const std::string stem = info.name.substr(0, info.name.rfind('.'));
    const DType input = recorded_type(file, stem);
    const auto a = read_rows(file, stem + ".a");
    const auto b = read_rows(file, stem + ".b");
    const auto c = read_rows(file, stem + ".c");
    const auto wgmma = read_rows(file, info.name);
    const auto mma_sync = read_rows(file, stem + ".mma_sync");
    for (std::size_t i = 0; i < a.size(); ++i) {
      for (std::size_t j = 0; j < b.size(); ++j, ++results) {
        const float sum =
            reference::chain(Arithmetic::hopper, input, a[i], b[j], static_cast<float>(c[i][j]));
        ASSERT_EQ(f32_bits(sum), f32_bits(wgmma[i][j])) << stem << " (" << i << ", " << j << ")";
        if (f32_bits(sum) == f32_bits(mma_sync[i][j])) continue;
        ASSERT_EQ(size_of(input), 1) << "mma.sync differs in " << stem << " (" << i << ", " << j << ")";
        ++other_bits_from_mma_sync;
      }
    }
  }
  EXPECT_EQ(results, count);
  EXPECT_GT(other_bits_from_mma_sync, 0) << "8-bit floats would not need wgmma";
}

TEST(Model, GivesTheSampleOfRecordedResults) {
  const auto folder = std::filesystem::read_symlink("/proc/self/exe").replace_filename("test-data");
  expect_wgmmas_and_mma_syncs_results(folder / "hopper-mma.safetensors", 5 * (9 * 16 * 16 + 2 * 3 * 3));
}

TEST(Model, GivesEveryRecordedResult) {
  const auto path = test_data("data/hopper-mma.safetensors");
  if (!path) GTEST_SKIP() << "REPRO_TEST_DATA is not set";
  expect_wgmmas_and_mma_syncs_results(*path, 5 * 11 * 64 * 64);
}

class PublishedRecordings : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Each, PublishedRecordings, ::testing::Values("A100", "Ada", "H100", "H200", "B200"),
                         [](const auto& instance) { return instance.param; });

TEST_P(PublishedRecordings, FitTheirOwnArithmeticAlone) {
  const auto path = test_data("data/public/tensor-core-" + GetParam() + ".safetensors");
  if (!path) GTEST_SKIP() << "REPRO_TEST_DATA is not set";
  dumps::NamedTensors file(*path);
  const Arithmetic own = GetParam().starts_with('A') ? Arithmetic::ampere : Arithmetic::hopper;
  for (const std::string stem : {"f16", "bf16", "tf32", "e4m3", "e5m2"}) {
    if (GetParam() == "A100" && stem.starts_with('e')) continue;  // It has no 8-bit floats.
    const DType input = recorded_type(file, stem);
    const auto a = read_rows(file, stem + ".a");
    const auto b = read_rows(file, stem + ".b");
    const auto c = read_rows(file, stem + ".c");
    const auto d = read_rows(file, stem + ".d");
    ASSERT_EQ(d.size(), 1000U);
    const auto mismatches = [&](Arithmetic arithmetic) {
      int count = 0;
      for (std::size_t i = 0; i < d.size(); ++i) {
        const float sum = reference::chain(arithmetic, input, a[i], b[i], static_cast<float>(c[i][0]));
        count += f32_bits(sum) != f32_bits(d[i][0]) ? 1 : 0;
      }
      return count;
    };
    if (size_of(input) == 1) {
      // Ada's and the B200's differ, which is why only sm_90 is offered them.
      EXPECT_EQ(mismatches(Arithmetic::hopper) == 0, GetParam().starts_with('H')) << stem;
      continue;
    }
    for (const Arithmetic arithmetic : kArithmetics) {
      EXPECT_EQ(mismatches(arithmetic) == 0, arithmetic == own) << stem << " by " << name(arithmetic);
    }
  }
}

// A line of an operand, multiplied exactly by its scales.
std::vector<double> scaled_line(const ConstMatrixView& lines, const HostMatrix& factors, std::int64_t line) {
  std::vector<double> values = reference::row_values(lines, line);
  const ConstMatrixView view = factors.view();
  for (std::int64_t k = 0; k < lines.cols && view.rows > 0; ++k) {
    const std::int64_t row = view.rows == lines.rows ? line : view.rows == 1 ? 0 : line / 128;
    values[k] *= reference::element(view, row, view.cols == 1 ? 0 : k / 128);
  }
  return values;
}

// The worst ratio of error to bound over a sample's outputs.
double worst_share_of_bound(const Sample& sample, Arithmetic tensor_cores) {
  const SampleSpec spec = pinned(sample.spec, tensor_cores);
  const HostMatrix result = cpu_result(sample, tensor_cores);
  double worst = 0;
  for (std::int64_t i = 0; i < spec.m; ++i) {
    const std::vector<double> a = scaled_line(sample.a.view(), sample.scale_a, i);
    for (std::int64_t j = 0; j < spec.n; ++j) {
      const std::vector<double> b = scaled_line(sample.b.view().transposed(), sample.scale_b, j);
      const double sum = reference::element(result.view(), i, j);
      // Of i8, only the sum, the product of the scales, and their product are rounded.
      const double bound = spec.input == DType::i8
                               ? 0x1.9p-23 * std::abs(sum)
                               : reference::dot_error_bound(spec.arithmetic.value_or(tensor_cores),
                                                            {spec.input, spec.b_type()}, a, b, spec.split_k);
      const double error = reference::dot_error(a, b, sum);
      const double share = error == 0 ? 0 : error / bound;
      if (!(share <= worst)) worst = std::isnan(share) ? INFINITY : share;
    }
  }
  return worst;
}

TEST(ErrorBound, HoldsAgainstMpfr) {
  for (const Arithmetic tensor_cores : kArithmetics) {
    for (const Pairing& pairing : all_pairings(tensor_cores)) {
      if (tensor_cores == Arithmetic::ampere &&
          pinned(pairing.in({}), tensor_cores).arithmetic != tensor_cores)
        continue;
      for (const Values values :
           {Values::fine_normal, Values::spread, Values::near_two, Values::sparse, Values::tiny}) {
        for (const auto& [k, split_k] : {std::pair{7, 1}, {16, 1}, {100, 4}, {3000, 1}, {3000, 64}}) {
          const Sample sample(pairing.in({.m = 3, .n = 3, .k = k, .values = values, .split_k = split_k}));
          EXPECT_LE(worst_share_of_bound(sample, tensor_cores), 1)
              << name(tensor_cores) << ", " << describe(sample.spec);
        }
      }
    }
  }
}

TEST(ErrorBound, HoldsWhereLeavesAreCutIntoRuns) {
  for (const DType input : {DType::bf16, DType::f32}) {
    const Sample sample({.m = 1, .n = 2, .k = 400'000, .input = input, .values = Values::near_two});
    EXPECT_LE(worst_share_of_bound(sample, Arithmetic::hopper), 1) << name(input);
  }
}

// The values are normal numbers before and after scaling, so the bound is that of the scaled values.
TEST(ErrorBound, HoldsWithScales) {
  for (const Pairing& pairing : {Pairing{DType::e4m3, DType::e5m2}, Pairing{DType::i8, DType::i8}}) {
    for (const std::optional<Scaling> scale_a : pairing.scalings()) {
      for (const std::optional<Scaling> scale_b : pairing.scalings()) {
        const Sample sample(pairing.in({.m = 2,
                                        .n = 130,
                                        .k = 200,
                                        .values = Values::near_two,
                                        .scale_a = scale_a,
                                        .scale_b = scale_b}));
        EXPECT_LE(worst_share_of_bound(sample, Arithmetic::hopper), 1) << describe(sample.spec);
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
