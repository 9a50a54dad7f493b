#include <fmt/format.h>

#include <random>
#include <thread>

#include "bench/gemm/contest.hpp"
#include "bench/tune/tune.hpp"
#include "src/core/gemm/plan/ordered_plan.hpp"

namespace repro::bench {
namespace {

bool is_heavy(const core::GemmShape& shape) { return std::min(shape.m, shape.n) >= 128; }

// In random order, since a GPU that warms up favours whatever comes first.
std::vector<TimedPlan> plans_to_time(const core::GemmShape& shape, const core::Gpu& gpu, int calls,
                                     double seconds) {
  std::vector<TimedPlan> plans;
  core::for_each_candidate(shape, gpu, core::kernel_for(shape, gpu), [&](const cuda::GemmPlan& plan) {
    const bool fits =
        plan.scratch_bytes(shape.m * shape.n) <= core::usable_scratch_bytes(core::kDefaultScratchBytes);
    if (fits) plans.push_back({plan, core::estimated_ns(shape, gpu, plan)});
  });
  std::ranges::sort(plans, {}, &TimedPlan::ns);
  const double ns_per_plan =
      calls * ((is_heavy(shape) ? 6 : 2.5) * plans.front().ns + 15'000);  // two replays, and the capture
  const auto count = std::min(
      std::max<std::size_t>(static_cast<std::size_t>(1e9 * seconds / ns_per_plan), 12), plans.size());
  // The better half of the count, and as many again from further down, where the model may be wrong.
  std::mt19937_64 engine(plans.size());
  plans.resize(std::min(plans.size(), 3 * count));
  std::shuffle(plans.begin() + static_cast<std::ptrdiff_t>(count / 2), plans.end(), engine);
  plans.resize(count);
  std::ranges::shuffle(plans, engine);
  return plans;
}

}  // namespace

std::vector<TimedCase> sweep_plans(const std::vector<Layer>& layers, double seconds_per_case, bool portable) {
  const Contest contest;
  if (portable) contest.forgo_wgmma();
  const core::Gpu& gpu = *contest.backend().gpu();
  const std::span ours = std::span(contest.contenders).first(1);
  std::vector<TimedCase> cases;
  for (const Layer& layer : layers) {
    const Workload workload(layer, std::ranges::max(layer.batch_sizes));
    for (const std::int64_t m : layer.batch_sizes) {
      const core::GemmShape shape = core::Packing(contest.problem_of(workload.call(m))).shape();
      TimedCase timed{layer.name(m), gpu, shape,
                      plans_to_time(shape, gpu, workload.weight_count(), seconds_per_case)};
      for (TimedPlan& entry : timed.plans) {
        contest.backend().tuning.plan = entry.plan;
        entry.ns = 1e3 * contest.time(ours, workload, m, /*replays=*/1).front().microseconds;
        // A GPU at its power limit would time each plan by the heat of the one before.
        const double busy_ns = 2 * entry.ns * workload.weight_count();
        if (is_heavy(shape)) {
          std::this_thread::sleep_for(std::chrono::duration<double, std::nano>(std::min(2 * busy_ns, 3e7)));
        }
      }
      const TimedPlan& best = timed.fastest();
      fmt::print("{:<42}{:>10.2f} us  {}\n", timed.name, best.ns / 1e3, core::describe(best.plan));
      cases.push_back(std::move(timed));
    }
  }
  return cases;
}

}  // namespace repro::bench
