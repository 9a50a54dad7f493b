// Ordered attention for one query and up to eight heads that share its keys. A block streams some of its
// segments through shared memory.
//
// The keys are the tensor cores' rows here, and the heads their columns, which changes no bit. The warps
// share out the keys for the scores, and the values' columns for the sums.
#include <algorithm>

#include "kernels/attention/cuda/decoding/loader.cuh"
#include "kernels/attention/cuda/decoding/multiplier.cuh"
#include "kernels/ptx/copy.cuh"

namespace repro::cuda {
namespace {

using namespace decoding;

template <DType kType, int kStep>
__global__ void __launch_bounds__(2 * 32 * kWarps, 2) decode(const __grid_constant__ StreamingParams params) {
  extern __shared__ __align__(kTileAlignment) char decoding_shared[];
  Slots<kStep> slots(params, decoding_shared);
  if (threadIdx.x == 0) slots.init_barriers();
  if constexpr (ptx::kHasTma) {
    if (threadIdx.x < 32) ptx::publish_barriers();
    if (threadIdx.x < 2 && params.keys.exists() && params.values.exists())
      ptx::prefetch_tensor_map((threadIdx.x == 0 ? params.keys : params.values).map);
  }
  __syncthreads();
  const unsigned splits = params.plan.splits;
  DecodingItem item(
      params, params.heads,
      params.folds_in_cluster ? blockIdx.x % splits * params.items + blockIdx.x / splits : blockIdx.x);
  // The loaders are kept free, in case the earlier kernel has ended already.
  if (threadIdx.x >= 32 * kWarps && params.early_keys > 0) {
    item.prefetch_keys(params.problem, params.likely_parts, params.early_keys,
                       static_cast<int>(threadIdx.x) - 32 * kWarps, 32 * kWarps);
  }
  item.await_earlier_grid(params.problem);
  const auto for_each_item = [&](const auto& work) {
    const FairShares shares(params);

    for (unsigned round = 1;; ++round) {
      const DecodedQuery decoded = item.query(params);
      if (const int parts = shares.parts(decoded.sequence); decoded.exists && decoded.split < parts) {
        work(decoded, run_of_one(params, decoded.sequence, decoded.first_head, decoded.query), parts);
      }
      const unsigned index = index_in_round(round);
      if (index >= params.items * shares.most_parts()) return;
      item = {params, params.heads, index};
    }
  };
  if (warp_index() >= kWarps) {
    return for_each_item([&](const DecodedQuery& decoded, const Run& run, int parts) {
      multiply_steps<kType>(params, decoded, run, parts, slots);
      if (params.folds_in_cluster) fold_in_cluster(params, decoded, run);
    });
  }
  for_each_item([&](const DecodedQuery& decoded, const Run& run, int parts) {
    load_steps<kType>(params, decoded, run, parts, slots);
  });

  ptx::commit_copies();
  ptx::wait_for_copies<0>();
}

// A block for each query and head, and a thread for each column.
__global__ void __launch_bounds__(256) fold_segments(const __grid_constant__ DecodingParams params) {
  // The decoding kernel has waited for all that came before it, so only its own results are still to come.
  ptx::let_next_grid_start();
  const DecodedQuery decoded = DecodingItem(params, 1).query(params);
  const bool is_split = FairShares(params).parts(decoded.sequence) > 1 && decoded.exists;
  // One block waits, so that the next kernel does.
  if (!is_split && blockIdx.x > 0) return;
  const int segments =
      is_split
          ? count_segments(decoded, run_of_one(params, decoded.sequence, decoded.first_head, decoded.query))
          : 0;
  ptx::wait_for_earlier_grid();
  const auto column = static_cast<int>(threadIdx.x);
  if (is_split && column < params.problem.value_width) fold_column<12>(params, decoded, 0, column, segments);
}

template <DType kType>
const void* kernel_for(int step) {
  return step == 128 ? reinterpret_cast<const void*>(decode<kType, 128>)
                     : reinterpret_cast<const void*>(decode<kType, 64>);
}

}  // namespace

cudaError_t prepare_decoding(int shared_bytes_per_block) {
  return load_sized_kernels({{kernel_for<DType::bf16>(128), shared_bytes_per_block},
                             {kernel_for<DType::bf16>(64), shared_bytes_per_block},
                             {kernel_for<DType::f16>(128), shared_bytes_per_block},
                             {kernel_for<DType::f16>(64), shared_bytes_per_block},
                             {reinterpret_cast<const void*>(fold_segments), 0}});
}

cudaError_t launch_decoding(AttentionParams common, const Queue& queue) {
  const AttentionProblem& problem = common.problem;
  const AttentionPlan& plan = common.plan;
  const int step = arith::step_length(problem);
  const int heads = heads_together(problem, kHeads);
  const int items = decoding_blocks(common, heads, plan.splits);
  const int blocks = std::min(items, 2 * plan.sms);
  const int slot_bytes =
      step * arith::round_up(2 * std::max(problem.key_width, problem.value_width), kChunkBytes);
  const int other_bytes = step == 128 ? sizeof(DecodingShared<128>) : sizeof(DecodingShared<64>);
  // Two blocks share an SM, unless there are SMs to spare.
  const int room = blocks > plan.sms ? common.most_shared_bytes / 2 - 1024 : common.most_shared_bytes;
  const int slots = std::clamp((room - other_bytes) / slot_bytes, 2, kMostSlots);
  const bool reads_once = plan.decoded_queries == 1 && heads == problem.group();
  const float shares = plan.splits == 1 || items == blocks
                           ? 0
                           : static_cast<float>(blocks * heads) / static_cast<float>(problem.heads);
  const int likely_parts =
      shares == 0 ? plan.splits
                  : parts_for_shares(shares / static_cast<float>(problem.sequences * plan.decoded_queries),
                                     plan.splits);
  const bool knows_first_keys = problem.window == 0 && !problem.is_masked() &&
                                problem.key_starts.data == nullptr && plan.decoded_queries == 1;
  // More would delay the loads that are needed first.
  constexpr int kEarlyBytes = 48 << 10;
  const int early_keys =
      knows_first_keys ? kEarlyBytes / (problem.key_width + problem.value_width) / size_of(problem.keys.dtype)
                       : 0;
  // Larger clusters would leave SMs idle.
  constexpr int kLargestCluster = 4;
  const bool folds_in_cluster =
      common.has_tma && items == blocks && plan.splits > 1 && plan.splits <= kLargestCluster;
  StreamingParams params{{common, heads, most_segments(problem), slots, slot_bytes, items / plan.splits,
                          reads_once, shares, likely_parts, early_keys, folds_in_cluster},
                         {},
                         {},
                         Divisor(std::max(problem.key_tokens, 1))};
  if (common.has_tma) {
    params.keys = map_keys(problem, problem.keys, problem.key_width, step / kWarps);
    params.values = map_keys(problem, problem.values, problem.value_width, step / kWarps);
  }
  const cudaError_t status = launch_kernel(
      problem.queries.dtype == DType::bf16 ? kernel_for<DType::bf16>(step) : kernel_for<DType::f16>(step),
      &params,
      {blocks, 2 * 32 * kWarps, slots * slot_bytes + other_bytes, folds_in_cluster ? plan.splits : 1}, queue);
  if (status != cudaSuccess || plan.splits == 1 || folds_in_cluster) return status;
  return launch_kernel(reinterpret_cast<const void*>(fold_segments),
                       static_cast<const DecodingParams*>(&params),
                       {decoding_blocks(common, 1, 1), arith::round_up(problem.value_width, 32)}, queue);
}

}  // namespace repro::cuda
