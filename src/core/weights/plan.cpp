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
    {{relay, 16, 8}, 13.9, 280, 0},          {{relay, 32, 8}, 13.2, 990, 0},
    {{relay, 32, 16}, 13.8, 1220, 0},        {{relay, 64, 8}, 17.2, 1280, 0},
    {{relay, 64, 16}, 19.3, 1200, 0},        {{relay, 64, 32}, 22.5, 1690, 0},
    {{wgmma, 64, 32, 2}, 20.4, 1370, 29.2},  {{wgmma, 64, 64, 2}, 32, 1350, 35},
    {{wgmma, 128, 64}, 55.2, 2130, 0},       {{wgmma, 64, 128}, 45, 3040, 0},
    {{wgmma, 128, 128}, 82.2, 2210, 0},      {{wgmma, 192, 128}, 109, 5250, 0},
    {{wgmma, 128, 256}, 148, 7100, 0},       {{portable, 64, 8, 2}, 19.6, 1050, 25.5},
    {{portable, 64, 8, 4}, 19.4, 780, 26.2}, {{portable, 64, 16, 1}, 28.7, 1330, 0},
    {{portable, 64, 16, 2}, 22.4, 1050, 29}, {{portable, 64, 16, 4}, 22, 1050, 29.2},
    {{portable, 64, 64, 2}, 50, 1400, 56}};

constexpr TimedPlan kBlockPlans[] = {
    {{thin, 16, 8}, 5.6, 330, 0},     {{thin, 16, 8, 2}, 5.4, 380, 8.2}, {{thin, 16, 16}, 7.6, 250, 0},
    {{tiled, 128, 32}, 92, 1200, 0},  {{tiled, 128, 64}, 115, 2000, 0},  {{wide, 128, 32}, 62, 1700, 0},
    {{wide, 192, 32}, 78.5, 3150, 0}, {{wide, 256, 32}, 100, 5170, 0},   {{wide, 128, 64}, 95.1, 3060, 0}};

std::span<const TimedPlan> plans_of(WeightFormat format) {
  if (weights::traits(format).is_gguf()) return kBlockPlans;
  return kDecodingPlans;
}

bool needs_wgmma(const WeightsPlan& plan) {
  return plan.kernel == wgmma || plan.kernel == relay || plan.kernel == wide;
}

bool plan_takes(const WeightsPlan& plan, const weights::ProductProblem& problem, const Gpu& gpu) {
  const weights::Layout& layout = problem.weights.layout;
  const GemmProblem& gemm = problem.gemm;
  if (arith::tree_levels(gemm.runs.count) > cuda::kept_tree_levels(plan.sums_per_thread())) return false;
  if (needs_wgmma(plan) && (!gpu.has_wgmma() || (plan.decodes() && !cuda::suits_tma(problem)))) return false;
  const bool is_quick = cuda::decodes_quickly(layout, gemm.a.dtype);
  const int stages = plan.stages(problem, gpu.shared_bytes_per_sm);
  switch (plan.kernel) {
    case wgmma: return stages >= 3 && (is_quick || (plan.rows <= 128 && plan.width >= 64));
    case relay:
      return stages >= WeightsPlan::runners(plan.strips(), plan.width) && is_quick && layout.group != 16 &&
             gemm.runs.count == 1 &&
             gemm.k % (std::int64_t{WeightsPlan::pass_tiles(plan.strips(), plan.width)} *
                       weights::kTileDepth) ==
                 0;
    case portable: return stages >= 2 && (is_quick || plan.width >= 16);
    case wide: return stages >= 2 && gemm.k % weights::kPartDepth == 0;
    case tiled:
    case thin: break;
  }
  return stages >= 2;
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
  constexpr const char* kNames[] = {"wgmma", "relay", "portable", "thin", "tiled", "wide"};
  return concatenate(kNames[static_cast<int>(plan.kernel)], " ", plan.rows, "x", plan.width, " x",
                     plan.blocks_per_sm);
}

}  // namespace repro::core
