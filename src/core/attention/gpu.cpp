#include <climits>

#include "kernels/attention/cuda/params.hpp"
#include "src/core/attention/plan.hpp"
#include "src/core/cuda_backend.hpp"

namespace repro::core {
namespace {

// Kernels count their blocks in an int. A sequence has at most 16 decoded queries, or one tile that is not
// full.
void check_block_counts(const AttentionCall& call) {
  const AttentionProblem& problem = call.problem;
  const double queries = 1.0 * problem.query_batch * problem.query_tokens + 16.0 * problem.sequences;
  const double key_tiles = call.gradients ? problem.key_batch * (problem.key_tokens / 64.0) : 0;
  if ((queries + key_tiles) * problem.heads < INT_MAX) return;
  fail(Status::unsupported, call.checks.operation, ": ", problem.query_batch, " x ", problem.query_tokens,
       " queries with ", problem.heads, " heads are too many for one call on a GPU");
}

void queue_attention(const AttentionCall& call, const cuda::AttentionParams& params,
                     const cuda::Queue& queue) {
  const AttentionProblem& problem = call.problem;
  const cuda::AttentionPlan& plan = params.plan;
  const auto launch = [&](auto launcher, const auto& its_params) {
    check(launcher(its_params, queue), "queue attention");
  };
  if (problem.is_masked() || params.scratch.tiles_taken != nullptr) launch(cuda::launch_survey, params);
  if (call.gradients) {
    const cuda::BackwardParams backward{params, *call.gradients};
    launch(cuda::launch_row_constants, backward);
    return launch(plan.hopper ? cuda::launch_hopper_backward : cuda::launch_portable_backward, backward);
  }
  if (plan.has_tiles(problem)) {
    if (plan.hopper) launch(cuda::launch_hopper_attention, params);
    launch(problem.any_order ? cuda::launch_any_order_tiles : cuda::launch_portable_attention, params);
  }
  if (plan.decodes(problem))
    launch(problem.any_order ? cuda::launch_any_order_decoding : cuda::launch_decoding, params);
}

}  // namespace

void queue_on_gpu(const AttentionCall& call, CudaBackend& gpu) {
  check_block_counts(call);
  if (call.problem.sequences == 0) return;
  const auto forced = gpu.tuning.forced<cuda::AttentionPlan>();
  gpu.with_scratch(
      call.operands(),
      [&](std::size_t most_bytes) {
        const cuda::AttentionPlan plan = forced ? *forced : plan_attention(call, gpu.properties, most_bytes);
        return std::pair(plan, scratch_bytes(call, plan));
      },
      [&](const cuda::AttentionPlan& plan, const Scratch& scratch) {
        cuda::AttentionParams params{call.problem,
                                     {},
                                     plan,
                                     {},
                                     gpu.properties.shared_bytes_per_block,
                                     gpu.properties.capability >= 90,
                                     gpu.properties.is_turing()};
        lay_out_scratch(call, plan, scratch.data, params.scratch);
        queue_attention(call, params, gpu.queue());
      });
}

void queue_on_gpu(const CacheCall& call, CudaBackend& gpu) {
  check(cuda::launch_cache_write(call.problem, gpu.queue()), "queue write_cache");
}

void load_attention(CudaBackend& gpu) {
  check(cuda::prepare_cache_write(), "load the kernels");
  check(cuda::prepare_survey(), "load the kernels");
  for (const auto prepare :
       {cuda::prepare_portable_attention, cuda::prepare_any_order_tiles, cuda::prepare_portable_backward}) {
    check(prepare(gpu.properties.is_turing()), "load the kernels");
  }
  if (gpu.properties.is_turing()) return;
  check(cuda::prepare_any_order_decoding(), "load the kernels");
  check(cuda::prepare_decoding(gpu.properties.shared_bytes_per_block), "load the kernels");
  if (!gpu.properties.has_wgmma()) return;
  check(cuda::prepare_hopper_attention(), "load the kernels");
  check(cuda::prepare_hopper_backward(), "load the kernels");
}

}  // namespace repro::core
