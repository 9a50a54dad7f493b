#include "bench/reduce_cases.hpp"

#include <fmt/format.h>

#include <bit>

#include "kernels/arith/pairwise_sum.hpp"

namespace repro::bench {
namespace {

using support::Reduction;
using Cases = std::vector<ReduceCase>;

Cases vectors(std::initializer_list<Mode> modes, std::initializer_list<DType> inputs,
              std::initializer_list<Reduction> operations, std::initializer_list<int> length_exponents) {
  Cases cases;
  for (const Mode mode : modes) {
    for (const DType input : inputs) {
      for (const Reduction operation : operations) {
        for (const int exponent : length_exponents)
          cases.push_back({operation, input, mode, std::int64_t{1} << exponent});
      }
    }
  }
  return cases;
}

Cases with(bool ReduceCase::* flag, Cases cases) {
  for (ReduceCase& each : cases) each.*flag = true;
  return cases;
}

// Square, and stored both ways.
Cases matrices(const Cases& lines) {
  Cases cases;
  for (ReduceCase each : lines) {
    each.results = each.length;
    cases.push_back(each);
    each.by_columns = true;
    cases.push_back(each);
  }
  return cases;
}

}  // namespace

// cuBLAS's gemv gives the input's type too.
DType ReduceCase::output() const { return operation == Reduction::gemv ? input : arith::tree_dtype(input); }

std::string ReduceCase::name() const {
  const std::string size = results == 1
                               ? fmt::format("2^{}", std::countr_zero(static_cast<std::uint64_t>(length)))
                               : fmt::format("{}x{} by {}", results, length, by_columns ? "columns" : "rows");
  return fmt::format("{} {} {} {}{}{}", repro::name(mode), repro::name(input), support::name(operation), size,
                     hard ? " hard" : "", misaligned ? " misaligned" : "");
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
      {"hard", "GPU, exact, total cancellation", cuda,
       with(&ReduceCase::hard, vectors({exact}, all, {sum, dot}, {28}))},
      {"axis", "GPU, sums along an axis", cuda, matrices(vectors(both, all, {row_sums}, {13}))},
      {"misaligned", "GPU, misaligned", cuda,
       with(&ReduceCase::misaligned, vectors(both, {f32, bf16}, {sum, dot}, {26}))},
      {"cpu", "CPU, long vectors", cpu, vectors(both, {f64, f32}, {sum, dot}, {26})},
      {"cpu-small", "CPU, short vectors", cpu, vectors(both, {f64, f32}, {sum, dot}, {12})},
      {"cpu-matrix", "CPU, exact gemv", cpu, matrices(vectors({exact}, {f64, f32}, {gemv}, {12}))},
      {"cpu-hard", "CPU, exact, total cancellation", cpu,
       with(&ReduceCase::hard, vectors({exact}, {f64, f32}, {sum, dot}, {24}))},
  };
}

}  // namespace repro::bench
