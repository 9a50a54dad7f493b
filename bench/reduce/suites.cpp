#include "bench/reduce/suites.hpp"

#include <fmt/format.h>

#include <bit>

#include "kernels/arith/pairwise_sum.hpp"

namespace repro::bench {
namespace {

using cases::Reduction;
using Cases = std::vector<ReductionCase>;

Cases vectors(std::initializer_list<Mode> modes, std::initializer_list<DType> inputs,
              std::initializer_list<Reduction> operations, std::initializer_list<int> length_exponents) {
  Cases cases;
  for (const Mode mode : modes) {
    for (const DType input : inputs) {
      for (const Reduction operation : operations) {
        for (const int exponent : length_exponents)
          cases.push_back(timed_reduction(operation, input, mode, std::int64_t{1} << exponent));
      }
    }
  }
  return cases;
}

Cases hard(Cases cases) {
  for (ReductionCase& each : cases) each.cancel = true;
  return cases;
}

Cases misaligned(Cases cases) {
  for (ReductionCase& each : cases) each.x_offset = each.y_offset = 1;
  return cases;
}

// Square, and stored both ways.
Cases matrices(const Cases& lines) {
  Cases cases;
  for (ReductionCase each : lines) {
    each.results = each.length;
    cases.push_back(each);
    each.x = support::Storage::columns;
    cases.push_back(each);
  }
  return cases;
}

}  // namespace

ReductionCase timed_reduction(Reduction operation, DType input, Mode mode, std::int64_t length) {
  // cuBLAS's gemv gives the input's type too.
  return {{operation, length, 1, input, operation == Reduction::gemv ? input : arith::tree_dtype(input)},
          mode};
}

std::string row_name(const ReductionCase& timed) {
  const std::string size =
      timed.results == 1 ? fmt::format("2^{}", std::countr_zero(static_cast<std::uint64_t>(timed.length)))
                         : fmt::format("{}x{} by {}", timed.results, timed.length, name(timed.x));
  return fmt::format("{} {} {} {}{}{}", name(timed.mode), name(timed.input), name(timed.operation), size,
                     timed.cancel ? " hard" : "", timed.x_offset != 0 ? " misaligned" : "");
}

std::vector<ReduceSuite> reduce_suites() {
  using enum DType;
  using enum Mode;
  using enum Reduction;
  using enum support::Device;
  const auto all = {f64, f32, bf16, f16};
  const auto both = {ordered, exact};
  return {
      {"ordered", "GPU, ordered", cuda, vectors({ordered}, all, {sum, asum, dot}, {28})},
      {"exact", "GPU, exact", cuda, vectors({exact}, all, {sum, asum, dot, nrm2}, {28})},
      {"small", "GPU, short vectors", cuda, vectors(both, all, {sum, dot}, {12, 14, 16, 18, 20, 22})},
      {"gemv", "GPU, exact gemv", cuda, matrices(vectors({exact}, all, {gemv}, {13}))},
      {"hard", "GPU, exact, total cancellation", cuda, hard(vectors({exact}, all, {sum, dot}, {28}))},
      {"axis", "GPU, sums along an axis", cuda, matrices(vectors(both, all, {row_sums}, {13}))},
      {"misaligned", "GPU, misaligned", cuda, misaligned(vectors(both, {f32, bf16}, {sum, dot}, {26}))},
      {"cpu", "CPU, long vectors", cpu, vectors(both, {f64, f32}, {sum, dot}, {26})},
      {"cpu-small", "CPU, short vectors", cpu, vectors(both, {f64, f32}, {sum, dot}, {12})},
      {"cpu-matrix", "CPU, exact gemv", cpu, matrices(vectors({exact}, {f64, f32}, {gemv}, {12}))},
      {"cpu-hard", "CPU, exact, total cancellation", cpu,
       hard(vectors({exact}, {f64, f32}, {sum, dot}, {24}))},
  };
}

}  // namespace repro::bench
