#include <climits>

#include "kernels/reduce/cuda/launch.hpp"
#include "src/core/cuda_backend.hpp"
#include "src/core/reduce/call.hpp"
#include "src/core/reduce/plan.hpp"

namespace repro::core {
namespace {

void fetch_whole_sum(const ReduceCall& call, CudaBackend& gpu) {
  if (capture_of(gpu.stream())) {
    fail(Status::unsupported, call.checks.operation,
         ": it waits for the stream, so it cannot be captured in a graph");
  }
  const auto plan_within = [&](std::size_t /*bytes*/) {
    return std::pair{integer_blocks_per_row(call.problem, gpu.properties.sms), sizeof(cuda::SharedRow)};
  };
  gpu.with_scratch(call.operands(), plan_within, [&](int blocks, const Scratch& scratch) {
    check(cuda::fetch_exact_sum(call.problem, blocks, scratch.data, gpu.stream(), *call.whole_sum),
          "add to an accumulator");
  });
}

}  // namespace

void queue_on_gpu(const ReduceCall& call, CudaBackend& gpu) {
  if (call.whole_sum != nullptr) return fetch_whole_sum(call, gpu);
  const ReduceProblem& problem = call.problem;
  const auto plan_within = [&](std::size_t bytes) {
    const auto forced = gpu.tuning.forced<cuda::ReducePlan>();
    const cuda::ReducePlan plan = forced ? *forced : plan_reduction(problem, gpu.properties.sms, bytes);
    if (problem.rows / plan.first.shape.rows >= INT_MAX) {
      fail(Status::unsupported, call.checks.operation, ": ", problem.rows,
           " results are too many for one call on a GPU");
    }
    return std::pair{plan, plan.scratch_bytes(problem)};
  };
  gpu.with_scratch(call.operands(), plan_within, [&](const cuda::ReducePlan& plan, const Scratch& scratch) {
    check(problem.mode == Mode::ordered
              ? cuda::launch_ordered_reduce(problem, plan, scratch.data, gpu.queue())
              : cuda::launch_exact_reduce(problem, plan, scratch.data, gpu.tuning.recomputed, gpu.queue()),
          "queue a reduction");
  });
}

void load_reductions(CudaBackend& /*gpu*/) {
  check(cuda::prepare_ordered_reduce(), "load the kernels");
  check(cuda::prepare_exact_reduce(), "load the kernels");
}

}  // namespace repro::core
