#include "src/core/weights/plan.hpp"

#include <cmath>
#include <span>

#include "src/core/fail.hpp"

namespace repro::core {
namespace {

using cuda::WeightsKernel;
using cuda::WeightsPlan;

constexpr WeightsPlan kDecodingPlans[] = {
    {WeightsKernel::relay, 64, 8, 1, 2},  {WeightsKernel::relay, 64, 8, 1, 3},
    {WeightsKernel::relay, 64, 16, 1, 3}, {WeightsKernel::relay, 64, 32, 1, 3},
    {WeightsKernel::wgmma, 64, 32, 2},    {WeightsKernel::wgmma, 128, 32},
    {WeightsKernel::wgmma, 64, 64, 1},    {WeightsKernel::wgmma, 64, 64, 2},
    {WeightsKernel::wgmma, 128, 64},      {WeightsKernel::wgmma, 192, 64},
    {WeightsKernel::wgmma, 64, 128},      {WeightsKernel::wgmma, 128, 128},
    {WeightsKernel::wgmma, 192, 128},     {WeightsKernel::wgmma, 256, 128},
    {WeightsKernel::wgmma, 128, 256},     {WeightsKernel::portable, 64, 8, 2},
    {WeightsKernel::portable, 64, 8, 4},  {WeightsKernel::portable, 64, 16, 2},
    {WeightsKernel::portable, 64, 16, 4}, {WeightsKernel::portable, 64, 64, 2},
    {WeightsKernel::portable, 64, 16, 1}};

constexpr WeightsPlan kBlockPlans[] = {{WeightsKernel::thin, 16, 8, 2},    {WeightsKernel::thin, 16, 8, 16},
                                       {WeightsKernel::thin, 16, 16, 16},  {WeightsKernel::tiled, 128, 32, 2},
                                       {WeightsKernel::tiled, 64, 64, 2},  {WeightsKernel::tiled, 128, 64, 1},
                                       {WeightsKernel::tiled, 128, 128, 1}};

std::span<const WeightsPlan> plans_of(WeightFormat format) {
  if (weights::traits(format).is_gguf()) return kBlockPlans;
  return kDecodingPlans;
}

bool needs_wgmma(const WeightsPlan& plan) {
  return plan.kernel == WeightsKernel::wgmma || plan.kernel == WeightsKernel::relay;
}

bool plan_takes(const WeightsPlan& plan, const weights::ProductProblem& problem, const Gpu& gpu) {
  const weights::Layout& layout = problem.weights.layout;
  const GemmProblem& gemm = problem.gemm;
  if (arith::tree_levels(gemm.runs.count) > cuda::kept_tree_levels(plan.sums_per_thread())) return false;
  if (needs_wgmma(plan) && (!gpu.has_wgmma() || !cuda::suits_tma(problem))) return false;
  const bool is_quick = cuda::decodes_quickly(layout, gemm.a.dtype);
  const int stages = plan.stages(layout, gpu.shared_bytes_per_sm);
  switch (plan.kernel) {
    case WeightsKernel::wgmma: return stages >= 3 && (is_quick || (plan.rows <= 128 && plan.width >= 64));
    case WeightsKernel::relay:
      return stages >= plan.runners && is_quick && layout.group != 16 && gemm.runs.count == 1 &&
             gemm.k % (std::int64_t{WeightsPlan::stage_tiles(plan.width)} * weights::kTileDepth) == 0;
    case WeightsKernel::portable: return stages >= 2 && (is_quick || plan.width >= 16);
    case WeightsKernel::tiled:
      return WeightsPlan::kTiledStages * plan.stage_bytes(layout) <= gpu.shared_bytes_per_block;
    case WeightsKernel::thin: break;
  }
  return true;
}

// The tiles along M. The groups' sizes are on the device, so they count as a little uneven.
double tiles_down(const GemmProblem& gemm, int width) {
  const auto rows = static_cast<double>(gemm.out.rows);
  if (!gemm.groups.exist()) return std::ceil(rows / width);
  const double groups = std::min(rows, static_cast<double>(gemm.products));
  return std::min(rows, std::max(groups, rows / width + groups / 2));
}

// In an SM's cycles.
double estimated_cycles(const WeightsPlan& plan, const weights::ProductProblem& problem, const Gpu& gpu) {
  const GemmProblem& gemm = problem.gemm;
  const double tiles =
      tiles_down(gemm, plan.width) * std::ceil(static_cast<double>(gemm.out.cols) / plan.rows);
  const double on_busiest_sm = std::ceil(tiles / gpu.sms);
  const double rounds = std::ceil(on_busiest_sm / plan.blocks_per_sm);
  const double steps = static_cast<double>(gemm.k) / weights::kStepDepth;
  const double strips = plan.rows / 64.0;
  // For each step: a tile's share of its SM, and the least that it takes alone.
  double busy = 0;
  double alone = 0;
  switch (plan.kernel) {
    case WeightsKernel::wgmma:
      busy = std::max(strips * std::max(20.0, plan.width / 2.0 + 4), (strips * 512 + plan.width * 32) / 40);
      alone = 40;
      break;
    case WeightsKernel::relay: busy = 21 + 0.35 * plan.width + (plan.runners == 2 ? 2 : 0); break;
    case WeightsKernel::portable:
      busy = 14 + plan.width;
      alone = 30 + plan.width;
      break;
    case WeightsKernel::thin: busy = 2.5 + 0.2 * plan.width; break;
    case WeightsKernel::tiled:
      busy = strips * (8 + plan.width);
      alone = 2.0 * (8 + plan.warp_width());
      break;
  }
  return steps * std::max(on_busiest_sm * busy, rounds * alone) + rounds * (300 + 10 * strips * plan.width);
}

}  // namespace

std::vector<WeightsPlan> all_weights_plans(WeightFormat format, const Gpu& gpu) {
  std::vector<WeightsPlan> plans;
  for (const WeightsPlan& plan : plans_of(format)) {
    if (!needs_wgmma(plan) || gpu.has_wgmma()) plans.push_back(plan);
  }
  return plans;
}

std::vector<WeightsPlan> candidate_plans(const weights::ProductProblem& problem, const Gpu& gpu) {
  std::vector<WeightsPlan> plans = all_weights_plans(problem.weights.layout.format, gpu);
  std::erase_if(plans, [&](const WeightsPlan& plan) { return !plan_takes(plan, problem, gpu); });
  return plans;
}

WeightsPlan choose_plan(const weights::ProductProblem& problem, const Gpu& gpu) {
  WeightsPlan best;
  double least = HUGE_VAL;
  for (const WeightsPlan& plan : plans_of(problem.weights.layout.format)) {
    if (!plan_takes(plan, problem, gpu)) continue;
    const double cycles = estimated_cycles(plan, problem, gpu);
    if (cycles >= least) continue;
    best = plan;
    least = cycles;
  }
  return best;
}

std::string describe(const WeightsPlan& plan) {
  constexpr const char* kNames[] = {"wgmma", "relay", "portable", "thin", "tiled"};
  return concatenate(kNames[static_cast<int>(plan.kernel)], " ", plan.rows, "x", plan.width, " x",
                     plan.blocks_per_sm * plan.runners);
}

}  // namespace repro::core
