#include "src/core/exact_plan.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/arith/residues.hpp"
#include "src/core/plan.hpp"

namespace repro::core {
namespace {

// The most residues' products that an i32 can sum, in whole slabs.
constexpr std::int64_t kMaxChunkDepth = (1 << 17) - 128;
// With fewer rows or columns, making residues takes longer than the dot products would.
constexpr std::int64_t kFewestResidueRows = 4;
constexpr double kFewestResidueTerms = 1 << 24;

int significand_bits(DType dtype) {
  return dtype == DType::e5m2   ? 3
         : dtype == DType::e4m3 ? 4
         : dtype == DType::i8   ? 0
                                : arith::fraction_bits(dtype) + 1;
}

// The fewest that leave little in doubt on normal data. A recomputed output costs as much as one more modulus
// does for 2,000 outputs, or for 5,000 in f64. The rest is a margin for outliers.
int choose_moduli(const GemmProblem& problem) {
  const double doubtful_share = problem.a.dtype == DType::f64 ? 5e-5 : 3e-4;
  const auto k = static_cast<double>(problem.k);
  const int input_bits = std::max(significand_bits(problem.a.dtype), significand_bits(problem.b.dtype));
  double product = 1;
  for (int count = 1; count < arith::kMaxModuli; ++count) {
    product *= arith::kModuli.at(count - 1);
    // Relative to a typical element.
    const double unit = 2 * std::sqrt(k / product);
    const double cut_elements = k * std::min(std::ldexp(unit, input_bits), 1.0);
    const double error_in_ulps = std::ldexp(unit, significand_bits(problem.out.c.dtype)) *
                                 std::min(cut_elements, std::sqrt(cut_elements));
    if (std::min(cut_elements, 16 * error_in_ulps) < doubtful_share) return count;
  }
  return arith::kMaxModuli;
}

// Groups share the window's rows; the products of a batch each have their own.
std::int64_t output_lines(const GemmProblem& problem, const Window& window) {
  return problem.groups.exist() ? window.rows : window.products * window.rows;
}

bool is_worth_residues(const GemmProblem& problem, const Window& window) {
  const std::int64_t lines = output_lines(problem, window);
  const std::int64_t rows = problem.groups.exist() ? problem.out.rows / problem.products : window.rows;
  return std::min(rows, window.cols) >= kFewestResidueRows &&
         static_cast<double>(lines * window.cols) * static_cast<double>(problem.k) >= kFewestResidueTerms;
}

// Sizes that could overflow count as too large.
ExactPlan::Offsets offsets_for(const GemmProblem& problem, const ExactPlan& plan, const Window& window) {
  double end = 0;
  const auto take = [&](std::int64_t count, std::int64_t bytes_each) {
    const double start = end;
    end += std::ceil(static_cast<double>(count) * static_cast<double>(bytes_each) / kScratchAlignment) *
           kScratchAlignment;
    return static_cast<std::int64_t>(std::min(start, 1e18));
  };
  const std::int64_t planes = std::int64_t{plan.moduli} * plan.chunks;
  const std::int64_t a_lines = matrices_for(problem.a, window.products) * window.rows;
  const std::int64_t b_lines = matrices_for(problem.b, window.products) * window.cols;
  const std::int64_t lines = output_lines(problem, window);
  return {take(a_lines, planes * plan.depth),
          take(a_lines, sizeof(arith::RowScale)),
          take(b_lines, planes * plan.depth),
          take(b_lines, sizeof(arith::RowScale)),
          take(lines * sums_pitch(window.cols), 4 * planes),
          take(lines * window.cols, 4),
          take(1, 4),
          take(0, 0)};
}

}  // namespace

ExactPlan plan_exact_gemm(const GemmProblem& problem, std::size_t scratch_bytes, std::optional<int> moduli) {
  const std::int64_t chunks = arith::ceil_div(problem.k, kMaxChunkDepth);
  if (chunks == 0 || moduli == 0 || chunks * arith::kMaxModuli > arith::kMaxResidueSums) return {};
  ExactPlan plan{moduli ? *moduli : choose_moduli(problem), static_cast<int>(chunks),
                 static_cast<int>(arith::round_up<std::int64_t>(arith::ceil_div(problem.k, chunks), 128))};
  const auto bytes =
      static_cast<std::int64_t>(std::min(scratch_bytes, usable_scratch_bytes(kMostExactScratchBytes)));
  plan.window = largest_window(problem, {true, true, true}, [&](const Window& window) {
    return offsets_for(problem, plan, window).end <= bytes;
  });
  plan.offsets = offsets_for(problem, plan, plan.window);
  return plan.offsets.end <= bytes && (moduli || is_worth_residues(problem, plan.window)) ? plan
                                                                                          : ExactPlan{};
}

}  // namespace repro::core
