// The probe names the arithmetic of known tensor cores, and of no others.
#include "src/core/gemm/call.hpp"
#include "src/core/gemm/plan/ordered_plan.hpp"
#include "tests/probe/modelled_probe.hpp"
#include "tests/support/device_testing.hpp"
#include "tests/support/gpus.hpp"

namespace repro::tests {
namespace {

using arith::TensorCore;
using core::Recording;

std::optional<Arithmetic> fit_of(const Recording& recording) {
  return core::fitting_arithmetic({&recording, 1});
}

TEST(Probe, NamesTheArithmeticOfThePlainModel) {
  for (const Arithmetic arithmetic : core::kTensorCoreArithmetics) {
    for (const Recording& recording : modelled_probes(arithmetic))
      EXPECT_EQ(fit_of(recording), arithmetic) << name(recording.type);
  }
}

TEST(Probe, RefusesTypesThatDisagreeAndResultsThatFitBoth) {
  const std::vector mixed{modelled_probe(DType::bf16, Arithmetic::hopper),
                          modelled_probe(DType::f32, Arithmetic::ampere)};
  EXPECT_EQ(core::fitting_arithmetic(mixed), std::nullopt);
  const std::vector<float> ones(core::kProbeDepth, 1);
  EXPECT_EQ(fit_of({DType::bf16, ones, ones, {core::kProbeDepth}}), std::nullopt);
}

TEST(Probe, FindsEachChangedConstant) {
  struct Change {
    const char* what;
    void (*apply)(TensorCore&);
    bool shows_in_f16 = true;
  };
  const std::vector<Change> changes{
      {"shorter blocks", [](TensorCore& rule) { rule.block.length /= 2; }},
      {"longer blocks", [](TensorCore& rule) { rule.block.length *= 2; }},
      {"a bit less in a term", [](TensorCore& rule) { --rule.block.fraction_bits; }},
      {"a bit more in a term", [](TensorCore& rule) { ++rule.block.fraction_bits; }},
      {"a bit less in the sum", [](TensorCore& rule) { rule.block.sum_mask <<= 1; }},
      {"a bit less in a factor", [](TensorCore& rule) { rule.a.mask = ~0U << 17; }},
      {"subnormals normalised", [](TensorCore& rule) { rule.b.least_exponent -= 1; }},
      {"a lower floor", [](TensorCore& rule) { --rule.block.exponent_floor; }, false},
      {"a higher floor", [](TensorCore& rule) { ++rule.block.exponent_floor; }, false}};
  for (const DType type : core::kProbedTypes) {
    Recording probe = core::make_probe(type);
    for (const Arithmetic arithmetic : core::kTensorCoreArithmetics) {
      for (const Change& change : changes) {
        if (type == DType::f16 && !change.shows_in_f16) continue;
        TensorCore rule = arith::tensor_core(type, type, arithmetic);
        change.apply(rule);
        probe.out = core::replay(probe, rule);
        EXPECT_EQ(fit_of(probe), std::nullopt)
            << name(arithmetic) << " " << name(type) << ": " << change.what;
      }
    }
  }
}

TEST(Probe, FindsOtherWaysWithExtremeValues) {
  const Recording right = modelled_probe(DType::bf16, Arithmetic::hopper);
  const auto flushed = [](float x) { return std::fpclassify(x) == FP_SUBNORMAL ? 0 : x; };
  const auto saturated = [](float x) { return std::isinf(x) ? std::nextafter(x, 0.0F) : x; };
  const auto without_nan = [](float x) { return std::isnan(x) ? INFINITY : x; };
  for (float (*change)(float) : {+flushed, +saturated, +without_nan}) {
    Recording of_results = right;
    std::ranges::transform(right.out, of_results.out.begin(), change);
    EXPECT_EQ(fit_of(of_results), std::nullopt);

    Recording of_factors = right;
    std::ranges::transform(right.a, of_factors.a.begin(), change);
    of_results.out =
        core::replay(of_factors, arith::tensor_core(DType::bf16, DType::bf16, Arithmetic::hopper));
    EXPECT_EQ(fit_of(of_results), std::nullopt);
  }
}

TEST(Probe, NeedsNoScratch) {
  for (const DType type : core::kProbedTypes) {
    const std::int64_t rows = core::make_probe(type).rows();
    const MatrixView factors = row_major(static_cast<void*>(nullptr), type, rows, core::kProbeDepth);
    const core::GemmCall call(
        {factors, factors.transposed(), row_major(factors.data, DType::f32, rows, rows)},
        {.arithmetic = Arithmetic::hopper}, Arithmetic::hopper);
    for (const core::Gpu& gpu : {h200(), a10(), rtx_5090()})
      EXPECT_EQ(core::plan_ordered_gemm(call.problem(), gpu, 0).scratch_within(0), 0U) << gpu.name;
  }
}

TEST(Probe, DecidesWhatAGpuWithNoRecordingsTakes) {
  core::Gpu gpu = rtx_5090();
  const auto requiring = [&](Arithmetic arithmetic) {
    return [&gpu, arithmetic] { gpu.require(arithmetic, "gemm"); };
  };
  EXPECT_NO_THROW(requiring(Arithmetic::ieee)());
  EXPECT_NO_THROW(requiring(Arithmetic::integer)());
  for (const Arithmetic arithmetic : core::kTensorCoreArithmetics)
    EXPECT_THAT(requiring(arithmetic), fails_with(Status::unsupported, "tensor cores of RTX 5090 (sm_120)"));
  gpu.probed = Arithmetic::hopper;
  EXPECT_NO_THROW(requiring(Arithmetic::hopper)());
  EXPECT_THAT(requiring(Arithmetic::ampere), fails_with(Status::unsupported, "has the hopper arithmetic"));
}

using ProbeOnGpu = OnGpu<DeviceTest>;

TEST_F(ProbeOnGpu, AgreesWithWhatIsKnown) {
  EXPECT_EQ(core::fitting_arithmetic(core::record_tensor_cores(context())), arithmetic());
}

}  // namespace
}  // namespace repro::tests
