#include "src/core/gemm/plan/exact_plan.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/arith/residues.hpp"
#include "kernels/gemm/cuda/exact/tiles.hpp"
#include "src/core/gemm/plan/plan.hpp"
#include "src/core/gemm/types.hpp"

namespace repro::core {
namespace {

// The most residues' products that an i32 can sum, in whole slabs.
constexpr std::int64_t kMaxChunkDepth = kMaxIntegerDepth / 128 * 128;

using Kind = ExactWay::Kind;

// That scaling to an integer may cut. An i8 is one already.
int bits_at_risk(DType dtype) { return dtype == DType::i8 ? 0 : arith::significand_bits(dtype); }

// The fewest that leave little in doubt on normal data. A recomputed output costs as much as one more modulus
// does for 2,000 outputs, or for 5,000 in f64. The rest is a margin for outliers.
int choose_moduli(const GemmProblem& problem) {
  const double doubtful_share = problem.a.dtype == DType::f64 ? 5e-5 : 3e-4;
  const auto k = static_cast<double>(problem.k);
  const int input_bits = std::max(bits_at_risk(problem.a.dtype), bits_at_risk(problem.b.dtype));
  double product = 1;
  for (int count = 1; count < arith::kMaxModuli; ++count) {
    product *= arith::kModuli.at(count - 1);
    // Relative to a typical element.
    const double unit = 2 * std::sqrt(k / product);
    const double cut_elements = k * std::min(std::ldexp(unit, input_bits), 1.0);
    const double error_in_ulps = std::ldexp(unit, arith::significand_bits(problem.out.c.dtype)) *
                                 std::min(cut_elements, std::sqrt(cut_elements));
    if (std::min(cut_elements, 16 * error_in_ulps) < doubtful_share) return count;
  }
  return arith::kMaxModuli;
}

bool suits_f64_cores(const GemmProblem& problem, const Gpu& gpu) {
  const int bytes = size_of(problem.a.dtype);
  return gpu.has_wgmma() && !problem.groups.exist() && problem.out.c.dtype != DType::f64 &&
         (bytes == 2 || bytes == 4) && size_of(problem.b.dtype) == bytes;
}

// Roughly, for a whole problem, from an H100's rates on normal data.
double microseconds_for(const GemmProblem& problem, const Gpu& gpu, const ExactPlan& plan) {
  constexpr double kBytesRate = 2.4e6;
  const auto real = [](std::int64_t count) { return static_cast<double>(count); };
  const Window& window = plan.window;
  const double k = real(problem.k);
  const double all_outputs = real(cuda::output_lines(problem)) * real(problem.out.cols);
  // One warp takes each.
  const double each_dot = 1.2e-3 + k * (problem.a.dtype == DType::f64 ? 2e-6 : 7.5e-7);
  const auto dots = [&](double count) { return 3 + std::max(count * each_dot, k * 2e-3); };
  if (plan.way.kind == Kind::rows) return dots(all_outputs);

  const double outputs = real(cuda::output_lines(problem, window.products, window.rows)) * real(window.cols);
  // A band of rows is converted once for all its windows.
  const double elements = k * (real(matrices_for(problem.a, window.products)) * real(window.rows) *
                                   real(window.cols) / real(problem.out.cols) +
                               real(matrices_for(problem.b, window.products)) * real(window.cols));
  if (plan.way.kind == Kind::residues) {
    const double launches = 4 + (problem.groups.exist() ? plan.way.moduli * plan.chunks : 1);
    const double bytes = elements * size_of(problem.a.dtype) + 2 * plan.way.moduli * (elements + outputs);
    return all_outputs / outputs * (4 * launches + bytes / kBytesRate + plan.way.moduli * outputs * k / 7e8);
  }
  const auto [shorter, longer] = std::minmax(window.rows, window.cols);
  const std::int64_t cols = cuda::f64_tile_cols(shorter);
  const double tiles = real(window.products) * real(arith::ceil_div(shorter, cols)) *
                       real(arith::ceil_div<std::int64_t>(longer, cuda::kF64TileSide));
  const double each_tile = 2 + k * (cols == cuda::kF64TileSide ? 8e-3 : 4e-3);
  const double doubtful_share =
      std::min(std::ldexp(k * std::sqrt(k), arith::significand_bits(problem.out.c.dtype) - 51), 1.0);
  return all_outputs / outputs *
         (2 + std::ceil(tiles / gpu.sms) * each_tile + dots(doubtful_share * outputs));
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
  const std::int64_t planes = std::int64_t{plan.way.moduli} * plan.chunks;
  const std::int64_t a_lines = matrices_for(problem.a, window.products) * window.rows;
  const std::int64_t b_lines = matrices_for(problem.b, window.products) * window.cols;
  const std::int64_t lines = cuda::output_lines(problem, window.products, window.rows);
  const std::int64_t scale_bytes = planes > 0 ? sizeof(arith::RowScale) : 0;
  return {take(a_lines, planes * plan.depth), take(a_lines, scale_bytes),
          // The product has whole pieces of columns, so it reads some lines past the last plane.
          take(b_lines * planes + sums_pitch(window.cols) - window.cols, plan.depth),
          take(b_lines, scale_bytes), take(lines * sums_pitch(window.cols), planes),
          take(lines * window.cols, 4), take(1, 4), take(0, 0)};
}

// Or straight from the rows, if the way is closed.
ExactPlan plan_by(const ExactWay& way, const GemmProblem& problem, const Gpu& gpu, std::int64_t bytes) {
  const std::int64_t chunks = arith::ceil_div(problem.k, kMaxChunkDepth);
  if (way.kind == Kind::rows || chunks == 0 || chunks * arith::kMaxModuli > arith::kMaxResidueSums) return {};
  if (way.kind == Kind::f64_cores && !suits_f64_cores(problem, gpu)) return {};
  ExactPlan plan{way};
  if (way.kind == Kind::residues) {
    plan.chunks = static_cast<int>(chunks);
    plan.depth = static_cast<int>(arith::round_up<std::int64_t>(arith::ceil_div(problem.k, chunks), 128));
  }
  plan.window = largest_window(problem, {true, true, true}, [&](const Window& window) {
    return offsets_for(problem, plan, window).end <= bytes;
  });
  plan.offsets = offsets_for(problem, plan, plan.window);
  return plan.offsets.end <= bytes ? plan : ExactPlan{};
}

}  // namespace

ExactPlan plan_exact_gemm(const GemmProblem& problem, const Gpu& gpu, std::size_t scratch_bytes,
                          std::optional<ExactWay> way) {
  const auto bytes =
      static_cast<std::int64_t>(std::min(scratch_bytes, usable_scratch_bytes(kMostExactScratchBytes)));
  if (way) return plan_by(*way, problem, gpu, bytes);
  return std::ranges::min({ExactPlan{}, plan_by({Kind::f64_cores}, problem, gpu, bytes),
                           plan_by({Kind::residues, choose_moduli(problem)}, problem, gpu, bytes)},
                          {}, [&](const ExactPlan& plan) { return microseconds_for(problem, gpu, plan); });
}

}  // namespace repro::core
