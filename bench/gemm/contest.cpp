#include "bench/gemm/contest.hpp"

#include "src/core/gemm/plan/exact_plan.hpp"
#include "src/core/gemm/plan/ordered_plan.hpp"

namespace repro::bench {

Contest::Contest(TimedGpu gpu, CublasWays ways) : TimedGpu(std::move(gpu)) {
  contenders.push_back({"repro", [this](const Call& call) { call.queue(context); }});
  cublas = add_cublas(contenders, ways, stream.get());
}

GemmProblem Contest::problem_of(const Call& call) const {
  return call.with_arguments([&](const auto&... views) {
    return core::GemmCall({views...}, call.options, backend().tensor_core_arithmetic(call.x.dtype)).problem();
  });
}

std::string Contest::describe_plan(const Call& call) const {
  const std::size_t bytes = core::usable_scratch_bytes(scratch.size());
  const GemmProblem problem = problem_of(call);
  const core::Gpu& gpu = *backend().gpu();
  if (call.options.mode == Mode::ordered) {
    const core::OrderedPlan plan = core::plan_ordered_gemm(problem, gpu, bytes);
    return core::describe(plan.tiles) + (plan.packing.operands() > 0 ? ", packed" : "");
  }
  const core::ExactPlan plan =
      core::plan_exact_gemm(problem, gpu, bytes, backend().tuning.forced<core::ExactWay>());
  if (plan.way.kind == core::ExactWay::Kind::rows) return "dot products";
  if (plan.way.kind == core::ExactWay::Kind::f64_cores) return "f64 tensor cores";
  return core::concatenate(plan.way.moduli, " moduli, panels of ", plan.window.rows, "x", plan.window.cols);
}

std::vector<Timing> Contest::time(std::span<const Contender> chosen, const Workload& workload, std::int64_t m,
                                  int replays) const {
  const int first_calls = workload.call(m).routing == nullptr ? 1 : workload.weight_count();
  std::vector<GpuContender> timed;
  for (const Contender& contender : chosen) {
    if (!contender.takes(workload.call(m))) continue;
    timed.push_back({contender.name, [&](int weight) { contender.queue(workload.call(m, weight)); }});
    // A peer may load its kernel now, or make its arrays.
    for (int weight = 0; weight < first_calls; ++weight) timed.back().queue(weight);
  }
  return time_in_graphs(timed, workload.weight_count(), stream.get(), replays);
}

}  // namespace repro::bench
