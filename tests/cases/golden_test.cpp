// The golden results of every operation, from the reference, each device and each CPU target.
#include <set>

#include "src/cases/catalog.hpp"
#include "tests/attention/attention_testing.hpp"
#include "tests/elementwise/elementwise_testing.hpp"
#include "tests/rows/rows_testing.hpp"
#include "tests/selection/selection_testing.hpp"
#include "tests/support/cpu_targets.hpp"
#include "tests/support/exact_gemm_testing.hpp"
#include "tests/support/reduction_cases.hpp"
#include "tests/weights/weights_testing.hpp"

namespace repro::tests {
namespace {

using cases::Case;

Outputs by_reference(const SampleSpec& spec) {
  return {model_result(Sample(spec), spec.arithmetic.value_or(Arithmetic::hopper))};
}
Outputs by_reference(const ExpertsSpec& spec) { return {model_result(ExpertsSample(spec))}; }
Outputs by_reference(const cases::ReductionCase& spec) {
  return {expected_result(ReductionSample(spec), spec.mode)};
}
Outputs by_reference(const RowsSpec& spec) { return expected_results(RowsSample(spec)).all(); }
Outputs by_reference(const SelectionSpec& spec) { return model_results(SelectionSample(spec)); }
Outputs by_reference(const ElementwiseSpec& spec) { return {model_result(spec)}; }
Outputs by_reference(const RopeSpec& spec) { return {model_result(spec)}; }
Outputs by_reference(const GatherSpec& spec) { return {model_result(spec)}; }
Outputs by_reference(const Q8RowsSpec& spec) { return {model_result(spec)}; }
Outputs by_reference(const AttentionSpec& spec) {
  return cases::outputs_of(model_results(AttentionSample(spec)));
}
Outputs by_reference(const cases::CacheSpec& spec) { return model_results(cases::CacheSample(spec)); }
Outputs by_reference(const WeightsSpec& spec) { return {model_result(WeightsSample(spec))}; }

void expect_golden(const cases::Golden<Case>& golden, std::uint64_t actual) {
  EXPECT_EQ(actual, golden.fingerprint) << "0x" << std::hex << actual << " for " << describe(golden.spec);
}

void expect_all_golden(const Context& context, Device device) {
  for (const cases::GoldenSet& set : cases::golden_sets(context)) {
    for (const cases::Golden<Case>& golden : set.results) {
      const auto check = [&] { expect_golden(golden, fingerprint_on(golden.spec, context, device)); };
      const auto* product = std::get_if<SampleSpec>(&golden.spec);
      product != nullptr && product->mode == Mode::exact ? in_each_exact_way(context, check) : check();
    }
  }
}

TEST(GoldenResults, ComeFromTheReference) {
  const std::vector<cases::GoldenSet> sets = cases::golden_sets(Context::cpu({.threads = 1}));
  std::set<std::size_t> kinds;
  for (const cases::GoldenSet& set : sets) {
    for (const cases::Golden<Case>& golden : set.results) {
      const Outputs outputs = std::visit([](const auto& spec) { return by_reference(spec); }, golden.spec);
      expect_golden(golden, cases::fingerprint(outputs));
      kinds.insert(golden.spec.index());
    }
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Case>) << "each operation has some";
}

using GoldenOnGpu = OnGpu<DeviceTest>;

TEST_F(GoldenOnGpu, Hold) {
  const std::size_t lacking = arithmetic() == Arithmetic::ieee ? 8 : 4;
  EXPECT_EQ(cases::golden_sets(context()).size() + lacking,
            cases::golden_sets(Context::cpu({.threads = 1})).size())
      << "a GPU lacks only the other tensor cores, for products, 8-bit floats, attention and quantised "
         "weights";
  expect_all_golden(context(), device());
}

using GoldenOnCpu = CpuTargetTest;
REPRO_RUN_ON_EACH_CPU_TARGET(GoldenOnCpu);

TEST_P(GoldenOnCpu, Hold) { expect_all_golden(context, Device::cpu); }

TEST(Cost, CountsEachElementOnce) {
  const auto expect = [](const cases::Cost& cost, double operations, double read, double written) {
    EXPECT_EQ(std::tie(cost.operations, cost.bytes_read, cost.bytes_written),
              std::tie(operations, read, written));
  };
  expect(cost(SampleSpec{.m = 3, .n = 5, .k = 7, .form = Form::strided, .products = 2}), 420, 224, 120);
  expect(cost(SampleSpec{.m = 3, .n = 5, .k = 7, .form = Form::grouped, .products = 2}), 210, 182, 60);
  expect(cost(ReductionSpec{Reduction::gemv, 7, 3}), 42, 112, 12);
  expect(cost(RowsSpec{RowFunction::mean, 3, 7}), 21, 84, 12);
  expect(cost(ExpertsSpec{3, 2, 5}), 60, 60, 60);
  expect(cost(AttentionSpec{.sequences = {{2, 5}}, .group = 3, .key_width = 4, .causal = true}), 432, 128,
         96);
  expect(cost(cases::CacheSpec{2, 3, 1, 4}), 48, 96, 96);
}

}  // namespace
}  // namespace repro::tests
