#include "src/core/weights/plan.hpp"

#include <cmath>
#include <span>

#include "src/core/fail.hpp"

namespace repro::core {
namespace {

using cuda::WeightsKernel;
using cuda::WeightsPlan;

// In nanoseconds, fitted to `repro-bench weights --every-plan` on an H200.
struct TimedPlan {
  WeightsPlan plan;
  double step;        // an SM's time for one step of one tile
  double start;       // and for the tile's first loads and its stores
  double step_alone;  // where an SM holds several blocks, the least that a step takes
};

using enum WeightsKernel;

constexpr TimedPlan kDecodingPlans[] = {
    {{relay, 64, 8, 1, 3}, 20.6, 690, 0},     {{relay, 64, 16, 1, 3}, 19.7, 1040, 0},
    {{relay, 64, 32, 1, 3}, 23.0, 1400, 0},   {{wgmma, 64, 32, 2}, 22.2, 1080, 26.6},
    {{wgmma, 64, 64, 2}, 31.9, 940, 43.3},    {{wgmma, 128, 64}, 64.0, 1470, 0},
    {{wgmma, 64, 128}, 53.7, 1710, 0},        {{wgmma, 128, 128}, 85.5, 2250, 0},
    {{wgmma, 192, 128}, 119.5, 3360, 0},      {{wgmma, 128, 256}, 156.4, 5050, 0},
    {{portable, 64, 8, 2}, 19.1, 540, 26.5},  {{portable, 64, 8, 4}, 18.5, 610, 26.3},
    {{portable, 64, 16, 1}, 28.8, 910, 0},    {{portable, 64, 16, 2}, 22.1, 670, 29.2},
    {{portable, 64, 16, 4}, 21.1, 840, 29.0}, {{portable, 64, 64, 2}, 44.9, 1380, 54.6}};

constexpr TimedPlan kBlockPlans[] = {{{thin, 16, 8, 2}, 7.1, 300, 7.7},
                                     {{thin, 16, 16, 16}, 11.1, 560, 0},
                                     {{tiled, 128, 32, 2}, 82.9, 0, 135},
                                     {{tiled, 128, 64}, 126.7, 0, 0}};

std::span<const TimedPlan> plans_of(WeightFormat format) {
  if (weights::traits(format).is_gguf()) return kBlockPlans;
  return kDecodingPlans;
}

bool needs_wgmma(const WeightsPlan& plan) { return plan.kernel == wgmma || plan.kernel == relay; }

bool plan_takes(const WeightsPlan& plan, const weights::ProductProblem& problem, const Gpu& gpu) {
  const weights::Layout& layout = problem.weights.layout;
  const GemmProblem& gemm = problem.gemm;
  if (arith::tree_levels(gemm.runs.count) > cuda::kept_tree_levels(plan.sums_per_thread())) return false;
  if (needs_wgmma(plan) && (!gpu.has_wgmma() || !cuda::suits_tma(problem))) return false;
  const bool is_quick = cuda::decodes_quickly(layout, gemm.a.dtype);
  const int stages = plan.stages(layout, gpu.shared_bytes_per_sm);
  switch (plan.kernel) {
    case wgmma: return stages >= 3 && (is_quick || (plan.rows <= 128 && plan.width >= 64));
    case relay:
      return stages >= plan.runners && is_quick && layout.group != 16 && gemm.runs.count == 1 &&
             gemm.k % (std::int64_t{WeightsPlan::stage_tiles(plan.width)} * weights::kTileDepth) == 0;
    case portable: return stages >= 2 && (is_quick || plan.width >= 16);
    case tiled: return WeightsPlan::kTiledStages * plan.stage_bytes(layout) <= gpu.shared_bytes_per_block;
    case thin: break;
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

double estimated_ns(const TimedPlan& timed, const GemmProblem& gemm, const Gpu& gpu) {
  const WeightsPlan& plan = timed.plan;
  const double tiles =
      tiles_down(gemm, plan.width) * std::ceil(static_cast<double>(gemm.out.cols) / plan.rows);
  const double on_busiest_sm = std::ceil(tiles / gpu.sms);
  const double rounds = std::ceil(on_busiest_sm / plan.blocks_per_sm);
  const double steps = static_cast<double>(gemm.k) / weights::kStepDepth;
  return steps * std::max(on_busiest_sm * timed.step, rounds * timed.step_alone) +
         on_busiest_sm * timed.start;
}

}  // namespace

std::vector<WeightsPlan> all_weights_plans(WeightFormat format, const Gpu& gpu) {
  std::vector<WeightsPlan> plans;
  for (const TimedPlan& timed : plans_of(format)) {
    if (!needs_wgmma(timed.plan) || gpu.has_wgmma()) plans.push_back(timed.plan);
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
  for (const TimedPlan& timed : plans_of(problem.weights.layout.format)) {
    if (!plan_takes(timed.plan, problem, gpu)) continue;
    const double ns = estimated_ns(timed, problem.gemm, gpu);
    if (ns >= least) continue;
    best = timed.plan;
    least = ns;
  }
  return best;
}

std::string describe(const WeightsPlan& plan) {
  constexpr const char* kNames[] = {"wgmma", "relay", "portable", "thin", "tiled"};
  return concatenate(kNames[static_cast<int>(plan.kernel)], " ", plan.rows, "x", plan.width, " x",
                     plan.blocks_per_sm * plan.runners);
}

}  // namespace repro::core
