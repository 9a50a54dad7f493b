// Sampling, and top-k for a small k.
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/warp.cuh"
#include "kernels/selection/cuda/ranked_row.cuh"

namespace repro::cuda {
namespace {

constexpr int kWarpSelectThreads = 128;

template <class Problem>
struct TeamParams {
  Problem problem;
  int blocks;
};

// A warp holds a short row, such as a router's scores, and takes its first remaining element k times.
template <int kRuns>
__global__ void __launch_bounds__(kWarpSelectThreads)
    select_by_warp(const __grid_constant__ TopKProblem problem) {
  constexpr unsigned kTaken = ~0U;
  const auto lane = static_cast<int>(threadIdx.x % 32);
  const std::int64_t row = std::int64_t{blockIdx.x} * (kWarpSelectThreads / 32) + threadIdx.x / 32;
  ptx::follow_earlier_grid(false);
  if (row >= problem.rows) return;

  constexpr int kHeld = kRuns * kRunLength;
  unsigned keys[kHeld];
#pragma unroll
  for (int run = 0; run < kRuns; ++run) {
    const int col = lane * kHeld + run * kRunLength;
    float values[kRunLength];
    load_run(problem.x.data, problem.x.dtype,
             {problem.x.index(row, col), problem.x.col_stride, problem.length - col}, values);
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) {
      keys[run * kRunLength + i] =
          col + i < problem.length ? rank_key(values[i], problem.descending) : kTaken;
    }
  }
  unsigned own_col = 0;
#pragma unroll 1
  for (int rank = 0; rank < problem.k; ++rank) {
    unsigned key = keys[0];
    unsigned place = 0;
#pragma unroll
    for (unsigned i = 1; i < kHeld; ++i) {
      place = keys[i] < key ? i : place;
      key = min(key, keys[i]);
    }
    const unsigned first_key = ptx::least_in_warp(key);
    const unsigned col = ptx::least_in_warp(key == first_key ? lane * kHeld + place : kTaken);
    if (lane == rank) own_col = col;
#pragma unroll
    for (unsigned i = 0; i < kHeld; ++i) keys[i] = col - lane * kHeld == i ? kTaken : keys[i];
  }
  if (lane < problem.k) problem.store(row, lane, static_cast<int>(own_col));
}

__global__ void __launch_bounds__(kRankThreads)
    select_by_team(const __grid_constant__ TeamParams<TopKProblem> params) {
  __shared__ RankMemory memory;
  const TopKProblem& problem = params.problem;
  const RankTeam team(params.blocks, memory.team);
  const std::int64_t row = blockIdx.x / params.blocks;
  ptx::follow_earlier_grid(false);

  RankedRow<false> ranked(problem.x, row, problem.length, problem.descending, team, memory);
  ranked.find_range(problem.k);
  ranked.survey({});
  const std::uint64_t item = ranked.take_first(problem.k);
  const auto rank = static_cast<int>(threadIdx.x);
  if (team.block == 0 && rank < problem.k) problem.store(row, rank, column_of(item));
  team.synchronize();
}

__global__ void __launch_bounds__(kRankThreads)
    sample_by_team(const __grid_constant__ TeamParams<SampleProblem> params) {
  __shared__ RankMemory memory;
  const SampleProblem& problem = params.problem;
  const RankTeam team(params.blocks, memory.team);
  const std::int64_t row = blockIdx.x / params.blocks;
  ptx::follow_earlier_grid(false);

  const SampleRequest request(problem, row);
  RankedRow<true> ranked(problem.logits, row, problem.length, true, team, memory);
  const ItemRange range = ranked.find_range(request.top_k);
  const SampleRequest::Drawn drawn = request.draw(range.first, value_of_item(range.last), ranked);
  if (team.block == 0 && threadIdx.x == 0) {
    store_index(problem.tokens, row, drawn.token);
    problem.logprobs.store(row, drawn.logprob);
  }
  team.synchronize();
}

template <class Problem>
cudaError_t launch_teams(void (*kernel)(TeamParams<Problem>), const Problem& problem, int blocks,
                         const Queue& queue) {
  const TeamParams<Problem> params{problem, blocks};
  return launch_kernel(reinterpret_cast<const void*>(kernel), &params,
                       {static_cast<int>(problem.rows * blocks), kRankThreads, 0, blocks}, queue);
}

const void* warp_select_kernel(int length) {
  static_assert(kMaxWarpSelectLength == 2 * 32 * kRunLength && kMaxWarpSelected == 32);
  return length <= 32 * kRunLength ? reinterpret_cast<const void*>(select_by_warp<1>)
                                   : reinterpret_cast<const void*>(select_by_warp<2>);
}

}  // namespace

cudaError_t prepare_selection() {
  return load_kernels({warp_select_kernel(1), warp_select_kernel(kMaxWarpSelectLength),
                       reinterpret_cast<const void*>(select_by_team),
                       reinterpret_cast<const void*>(sample_by_team)});
}

cudaError_t launch_warp_select(const TopKProblem& problem, const Queue& queue) {
  const auto blocks = static_cast<int>(arith::ceil_div<std::int64_t>(problem.rows, kWarpSelectThreads / 32));
  return launch_kernel(warp_select_kernel(problem.length), &problem, {blocks, kWarpSelectThreads}, queue);
}

cudaError_t launch_block_select(const TopKProblem& problem, int blocks, const Queue& queue) {
  return launch_teams(select_by_team, problem, blocks, queue);
}

cudaError_t launch_sample(const SampleProblem& problem, int blocks, const Queue& queue) {
  return launch_teams(sample_by_team, problem, blocks, queue);
}

}  // namespace repro::cuda
