#include "tests/support/gemm_testing.hpp"

#include <algorithm>

#include "reference/ordered_model.hpp"

namespace repro::tests {

HostMatrix model_result(const Sample& sample, Arithmetic arithmetic) {
  HostMatrix c = sample.c;
  GemmOptions options = sample.options(sample.bias.view());
  options.arithmetic = arithmetic;
  reference::ordered_gemm(sample.a.view(), sample.b.view(), c.view(), options);
  return c;
}

HostMatrix cpu_result(const Sample& sample, Arithmetic arithmetic) {
  static const Context cpu = Context::cpu();
  HostMatrix c = sample.c;
  GemmOptions options = sample.options(sample.bias.view());
  options.arithmetic = arithmetic;
  gemm(cpu, sample.a.view(), sample.b.view(), c.view(), options);
  return c;
}

SampleSpec random_spec(std::uint64_t seed, std::int64_t max_size) {
  std::mt19937_64 engine(seed);
  const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(engine() % limit); };
  const auto pick = [&](const auto& choices) { return choices[below(std::ssize(choices))]; };
  const auto size = [&](std::int64_t limit) {
    return 1 + below(std::max<std::int64_t>(limit >> below(5), 1));
  };
  // Aligned storage comes more often, since the fast kernel needs it in both operands.
  const auto storage = [&] { return below(3) == 0 ? pick(kAllStorages) : kAllStorages[below(2)]; };
  const DType input = pick(kInputTypes);
  const std::array wider_types{input, DType::f32};
  return {.m = size(max_size),
          .n = size(max_size),
          .k = size(4 * max_size),
          .input = input,
          .output = pick(wider_types),
          .values = pick(kAllValues),
          .split_k = below(2) == 0 ? 1 : std::int64_t{1} << below(8),
          .alpha = pick(std::array{1.0, 1.0, -0.3, 0x1p-20}),
          .beta = pick(std::array{0.0, 0.0, 1.0, -1.7}),
          .bias = below(2) == 0 ? std::nullopt : std::optional(pick(wider_types)),
          .a = storage(),
          .b = storage(),
          .c = storage(),
          .seed = seed};
}

void GemmTest::expect_models_bits(const Sample& sample) const {
  EXPECT_TRUE(same_bits(run(sample), model_result(sample, arithmetic()))) << describe(sample.spec);
}

}  // namespace repro::tests
