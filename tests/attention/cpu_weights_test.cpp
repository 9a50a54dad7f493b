// A CPU's 2^x at every point of the grid, against MPFR.
#include <mpfr.h>

#include <cmath>
#include <vector>

#include "kernels/attention/cpu/any_order_kernels.hpp"
#include "reference/formats.hpp"
#include "tests/support/cpu_targets.hpp"

namespace repro::tests {
namespace {

constexpr int kGridPoints = 1024;  // from one integer to the next

// 2^(point / 1024), to 53 bits.
double power_by_mpfr(int point) {
  static const std::vector<double> kFractions = [] {
    std::vector<double> powers(kGridPoints);
    mpfr_t value;
    mpfr_init2(value, 53);
    for (int i = 0; i < kGridPoints; ++i) {
      mpfr_set_d(value, static_cast<double>(i) / kGridPoints, MPFR_RNDN);
      mpfr_exp2(value, value, MPFR_RNDN);
      powers[i] = mpfr_get_d(value, MPFR_RNDN);
    }
    mpfr_clear(value);
    return powers;
  }();
  return std::ldexp(kFractions[point & (kGridPoints - 1)], point >> 10);
}

class AttentionWeights : public CpuTargetTest {
 protected:
  template <class Kernels>
  const Kernels& kernels() {
    return cpu::kernels_for<Kernels>(*core::Backend::of(context).tuning.cpu_target);
  }

  static std::vector<float> exponents_from(int first_point) {
    std::vector<float> exponents(cpu::kAnyOrderKeys);
    for (int i = 0; i < cpu::kAnyOrderKeys; ++i)
      exponents[i] = static_cast<float>(first_point + i) / kGridPoints;
    return exponents;
  }

  // `weigh` turns exponents into weights of the given type.
  static void expect_correct_rounding(int end_exponent, const auto& weigh) {
    for (const DType dtype : {DType::bf16, DType::f16}) {
      for (int first = -130 * kGridPoints; first < end_exponent * kGridPoints; first += cpu::kAnyOrderKeys) {
        std::vector<float> weights = exponents_from(first);
        weigh(weights.data(), cpu::WeightRule<float>{1, dtype});
        for (int point = first; point < first + cpu::kAnyOrderKeys; ++point) {
          const double exact = point < -126 * kGridPoints ? 0 : power_by_mpfr(point);
          ASSERT_EQ(weights[point - first], reference::value_of(reference::round_to(exact, dtype), dtype))
              << name(dtype) << " at " << point << " / 1024";
        }
      }
    }
  }
};

REPRO_RUN_ON_EACH_CPU_TARGET(AttentionWeights);

TEST_P(AttentionWeights, AreCorrectlyRoundedInTheForwardPass) {
  expect_correct_rounding(0, [this](float* scores, cpu::WeightRule<float> rule) {
    cpu::Softmax<float> state{};
    kernels<cpu::SoftmaxKernels<float>>().weigh({scores, 0}, 1, cpu::kAnyOrderKeys, rule, &state,
                                                {nullptr, 0});
  });
}

// There the maximum is the caller's log-sum-exp, so exponents may be positive.
TEST_P(AttentionWeights, AreCorrectlyRoundedInTheBackwardPass) {
  expect_correct_rounding(130, [this](float* scores, cpu::WeightRule<float> rule) {
    float gradients[cpu::kAnyOrderKeys] = {};
    float of_biases[cpu::kAnyOrderKeys];
    kernels<cpu::SoftmaxKernels<float>>().differentiate(scores, gradients, cpu::kAnyOrderKeys, rule,
                                                        {0, 0, 1, nullptr, of_biases});
  });
}

TEST_P(AttentionWeights, AreTheNearestIntegersInAnyOrder) {
  const int value_exponents[cpu::kAnyOrderKeys] = {};
  for (int first = -30 * kGridPoints; first < 8 * kGridPoints; first += cpu::kAnyOrderKeys) {
    std::uint32_t weights[cpu::kAnyOrderKeys];
    kernels<cpu::AnyOrderWeightKernels>().weigh(exponents_from(first).data(), cpu::kAnyOrderKeys, 1,
                                                value_exponents, 0, 0, weights);
    for (int point = first; point < first + cpu::kAnyOrderKeys; ++point) {
      const double significand = std::round(1024 * power_by_mpfr(point & (kGridPoints - 1)));
      ASSERT_EQ(weights[point - first], std::floor(std::ldexp(significand, 14 + (point >> 10))))
          << "at " << point << " / 1024";
    }
  }
}

}  // namespace
}  // namespace repro::tests
