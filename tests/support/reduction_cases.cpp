#include "tests/support/reduction_cases.hpp"

#include <bit>

#include "reference/exact_mpfr.hpp"
#include "reference/formats.hpp"
#include "reference/ordered_model.hpp"
#include "reference/ordered_tree.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

using support::HostMatrix;

std::uint64_t expected_element(const ReductionSample& sample, std::int64_t index, std::span<const double> y,
                               Mode mode) {
  const ReductionSpec& spec = sample.spec;
  const std::vector<double> x = reference::row_values(sample.x.view(), index);
  const bool exact = mode == Mode::exact;
  switch (spec.operation) {
    case Reduction::asum:
      return exact ? reference::exact_asum(x, spec.output)
                   : reference::ordered_asum(x, spec.input, spec.output);
    case Reduction::dot:
      return exact ? reference::exact_dot(x, y, spec.output)
                   : reference::ordered_dot(x, y, spec.input, spec.output);
    case Reduction::nrm2: return reference::exact_nrm2(x, spec.output);
    case Reduction::gemv: {
      const double old = reference::element(sample.out.view(), 0, index);
      const double bias = spec.bias ? reference::element(sample.bias.view(), 0, index) : 0;
      return reference::exact_gemv_element(x, y, {spec.alpha, spec.beta, old, bias}, spec.output);
    }
    default:
      return exact ? reference::exact_sum(x, spec.output)
                   : reference::ordered_sum(x, spec.input, spec.output);
  }
}

}  // namespace

bool is_offered(const ReductionSpec& spec, Mode mode) {
  if (spec.operation != Reduction::gemv || mode == Mode::exact) return true;
  const Pairing pairing{spec.input, spec.input};
  return std::ranges::count(pairing.outputs(), spec.output) > 0 &&
         std::ranges::count(pairing.biases(spec.output), spec.bias) > 0;
}

HostMatrix expected_result(const ReductionSample& sample, Mode mode, Arithmetic arithmetic) {
  const ReductionSpec& spec = sample.spec;
  HostMatrix out = sample.out;
  if (spec.operation == Reduction::gemv && mode == Mode::ordered) {
    GemmOptions options{.arithmetic = size_of(spec.input) == 2 ? arithmetic : Arithmetic::ieee,
                        .split_k = spec.split_k,
                        .alpha = spec.alpha,
                        .beta = spec.beta};
    if (spec.bias) options.bias = support::first_row(sample.bias.view());
    reference::ordered_gemm(sample.y.view(), sample.x.view().transposed(), out.view(), options);
    return out;
  }
  const std::vector<double> y =
      sample.y.view().rows > 0 ? reference::row_values(sample.y.view(), 0) : std::vector<double>();
  for (std::int64_t i = 0; i < spec.results; ++i) out.set_bits(0, i, expected_element(sample, i, y, mode));
  return out;
}

ReductionSpec random_reduction(std::uint64_t seed, std::int64_t max_terms) {
  std::mt19937_64 engine(seed);
  const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(engine() % limit); };
  const auto pick = [&](const auto& choices) { return choices[below(std::ssize(choices))]; };
  const auto size = [&](std::int64_t limit, std::int64_t halvings) {
    return 1 + below(std::max<std::int64_t>(limit >> below(halvings), 1));
  };
  // Contiguous vectors come more often, since the fast paths need them.
  const auto storage = [&] { return below(2) == 0 ? pick(kReductionStorages) : support::Storage::rows; };
  const auto offset = [&] { return below(2) == 0 ? below(16) : 0; };

  ReductionSpec spec{.input = pick(kAllTypes),
                     .output = below(2) == 0 ? pick(kAllTypes) : DType::f64,
                     .values = pick(kReductionValues),
                     .cancel = below(4) == 0,
                     .x = storage(),
                     .y = storage(),
                     .out = storage(),
                     .x_offset = offset(),
                     .y_offset = offset(),
                     .seed = seed};
  const std::int64_t terms = size(max_terms, 8);
  if (below(2) == 0) {
    spec.operation = pick(kVectorReductions);
    spec.length = terms;
    return spec;
  }
  spec.operation = below(3) == 0 ? Reduction::gemv : pick(kAxisSums);
  spec.length = size(terms, static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(terms))));
  spec.results = terms / spec.length;
  if (spec.operation == Reduction::gemv) {
    spec.alpha = pick(std::array{1.0, 1.0, -0.3, 0x1p-20});
    spec.beta = pick(std::array{0.0, 0.0, 1.0, -1.7});
    if (below(2) == 0) spec.bias = pick(kAllTypes);
  }
  return spec;
}

}  // namespace repro::tests
