#include "src/core/gemm/plan/ordered_plan.hpp"

#include <limits>

#include "src/core/gemm/plan/cost_model.hpp"

namespace repro::core {
namespace {

struct WeighedPlan {
  OrderedPlan plan;
  GemmShape window;
  double windows = 1;
  double copies_ns = 0;  // of a window; infinite if the plan does not fit the scratch

  // Most calls have nothing to compare it with, and save its host time.
  [[nodiscard]] double ns(const Gpu& gpu) const {
    return windows * (copies_ns + estimated_ns(window, gpu, plan.tiles));
  }
};

std::size_t bytes_of(const cuda::GemmPlan& tiles, const GemmShape& shape) {
  return tiles.scratch_bytes(shape.outputs());
}

// For copying operands that have this many bytes in all.
double packing_ns(int operands, std::size_t bytes, const Gpu& gpu) {
  return operands * kFittedCosts.pack +
         static_cast<double>(bytes) / gpu.dram_bytes_per_ns * kFittedCosts.packed_byte_time;
}

WeighedPlan weigh(const GemmProblem& problem, const Packing& packing, const Gpu& gpu,
                  std::size_t scratch_bytes, PlanCache* cache) {
  const auto choose = [&](const GemmShape& shape, std::size_t bytes) {
    return cache != nullptr ? cache->find_or_choose(shape, gpu, bytes) : choose_plan(shape, gpu, bytes);
  };
  const GemmShape whole = packing.shape();
  const cuda::GemmPlan tiles = choose(whole, packing.share_for_plan(scratch_bytes));
  OrderedPlan plan{packing, tiles, bytes_of(tiles, whole)};
  if (plan.least_scratch() > scratch_bytes) return {plan, whole, 1, std::numeric_limits<double>::infinity()};
  if (packing.operands() == 0) return {plan, whole};

  // A window may be too small to fill the GPU with the whole problem's tiles.
  const Window size = packing.window_size(scratch_bytes, plan.tile_bytes);
  GemmShape window = whole;
  window.m = std::min(whole.m, size.rows);
  window.n = size.cols;
  window.products = std::min(whole.products, size.products);
  if (window != whole) {
    const cuda::GemmPlan smaller = choose(window, plan.tile_bytes);
    if (bytes_of(smaller, window) <= plan.tile_bytes) plan.tiles = smaller;
  }
  const std::int64_t windows = arith::ceil_div(problem.products, size.products) *
                               arith::ceil_div(problem.out.rows, size.rows) *
                               arith::ceil_div(problem.out.cols, size.cols);
  const double copies =
      packing_ns(packing.operands(), packing.bytes_for(size.products, size.rows, size.cols), gpu);
  return {plan, window, static_cast<double>(windows), copies};
}

// A copy would let TMA load the operand, or save it half of its requests to L2.
bool may_gain_by_packing(const GemmProblem& problem, const Operand& operand, std::int64_t uses) {
  constexpr std::int64_t kUsesThatPay =
      4096;  // with fewer, the copy takes over a seventh of the product's time
  return cuda::layout_of(problem, operand) == cuda::Layout::scattered ||
         (cuda::straddles_lines(operand) && uses >= kUsesThatPay);
}

}  // namespace

OrderedPlan plan_ordered_gemm(const GemmProblem& problem, const Gpu& gpu, std::size_t scratch_bytes,
                              PlanCache* cache) {
  const WeighedPlan plain = weigh(problem, Packing(problem), gpu, scratch_bytes, cache);
  // Matrices that come by pointers are mostly aligned, and then the portable kernel loads them well.
  const bool by_pointers = problem.a.batch.pointers != nullptr || problem.b.batch.pointers != nullptr;
  if (!gpu.has_wgmma() || cuda::is_ieee(problem.family) || problem.family == Family::widened_fp8 ||
      by_pointers)
    return plain.plan;
  const Packing more(problem, may_gain_by_packing(problem, problem.a, problem.out.cols),
                     may_gain_by_packing(problem, problem.b,
                                         problem.out.rows / (problem.groups.exist() ? problem.products : 1)));
  if (more.operands() == plain.plan.packing.operands()) return plain.plan;
  const WeighedPlan packed = weigh(problem, more, gpu, scratch_bytes, cache);
  return packed.ns(gpu) < plain.ns(gpu) ? packed.plan : plain.plan;
}

OrderedPlan plan_with_tiles(const GemmProblem& problem, const cuda::GemmPlan& tiles) {
  const Packing packing(problem);
  return {packing, tiles, bytes_of(tiles, packing.shape())};
}

ScratchSize scratch_size(const GemmProblem& problem, const Gpu& gpu) {
  const OrderedPlan fastest = plan_ordered_gemm(problem, gpu, std::numeric_limits<std::size_t>::max());
  return {scratch_bytes_to_give(plan_ordered_gemm(problem, gpu, 0).least_scratch()),
          scratch_bytes_to_give(fastest.packing.best_scratch_beside(fastest.tile_bytes))};
}

}  // namespace repro::core
