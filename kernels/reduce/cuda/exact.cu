// Correctly rounded reductions: enclose each result, and recompute in integers those left in doubt.
//
// A row that one block holds is settled in the first pass. Otherwise each block of the second pass merges the
// row's parts for itself. All reach one verdict, so they can start to recompute with no further pass.
#include "kernels/arith/dispatch.hpp"
#include "kernels/ptx/grid.cuh"
#include "kernels/reduce/cuda/block.cuh"
#include "kernels/reduce/cuda/exact_estimate.cuh"
#include "kernels/reduce/cuda/exact_recompute.cuh"
#include "kernels/reduce/cuda/launch.hpp"

namespace repro::cuda {
namespace {

using arith::Enclosure;

constexpr int kPartsInFlight = 4;

enum class Pass : std::uint8_t { only, first, second, integers };

struct ExactParams {
  ReduceProblem problem;
  ReduceGrid grid;
  Pass pass;
  int parts;
  int helpers;
  void* part_sums;  // [row][part]
  SharedRow* shared_rows;
  std::uint64_t* recomputed;
  bool one_word_will_do = true;
  bool tries_packs = false;
  bool is_plain = false;  // a block has one row, and its sum is only rounded
};

template <class Sum>
__device__ __forceinline__ Sum add_parts(const ExactParams& params, const ThreadPlace& place) {
  Sum sum{};
  if (place.row >= params.problem.rows) return sum;
  const Sum* parts = static_cast<const Sum*>(params.part_sums) + place.row * params.parts;
  const int threads = place.teams * place.lanes;
#pragma unroll 1
  for (int first = place.team * place.lanes + place.lane; first < params.parts;
       first += kPartsInFlight * threads) {
    sum = sum + add_pairwise<kPartsInFlight>([&](int i) {
            return first + i * threads < params.parts ? parts[first + i * threads] : Sum{};
          });
  }
  return sum;
}

// Joins the threads' sums or, in the second pass, the parts. A row's leading thread stores the part or the
// result, or returns true if the result is in doubt.
template <bool kPlain, class Sum>
__device__ __forceinline__ bool settle(const ExactParams& params, Sum sum, void* slots) {
  const ReduceOutput& out = params.problem.out;
  const ThreadPlace place = kPlain ? ThreadPlace::in_whole_warps() : ThreadPlace(params.grid);
  if (params.pass == Pass::second) sum = add_parts<Sum>(params, place);
  sum = join_teams(sum, place, static_cast<Sum*>(slots));
  if (!place.is_in_first_warps()) return false;
  sum = join_lanes(sum, 1, place.lanes);
  if (!place.leads_row() || (!kPlain && place.row >= params.problem.rows)) return false;

  // Scaling before the second pass keeps its blocks from reading an old result that one of them has replaced.
  if (!kPlain && params.pass != Pass::second) sum = out.scale_part(place.row, sum, place.part == 0);
  if (params.pass == Pass::first) {
    static_cast<Sum*>(params.part_sums)[place.row * params.parts + place.part] = sum;
    return false;
  }
  std::uint64_t bits = 0;
  const bool decided = kPlain ? sum.round(out.results.dtype, bits) : out.decide(sum, bits);
  if (decided && place.part == 0) out.store(place.row, bits);
  return !decided;
}

// Returns whether that decided all the block's rows. If not, they are still in L2 for the finer estimate.
__device__ __forceinline__ bool settle_by_packs(const ExactParams& params, void* slots) {
  auto cursor = open_segment<DType::bf16, true>(params.problem, params.grid);
  ptx::follow_earlier_grid(false);
  PackEstimate own;
  cursor.for_each_step([&](const auto& terms) { own.add(terms); });
  return __syncthreads_or(settle<false>(params, own.sum(), slots)) == 0;
}

__device__ __forceinline__ void clear_shared_rows(const ExactParams& params) {
  static_assert(sizeof(SharedRow) <= sizeof(std::uint64_t) * kReduceThreads);
  if (threadIdx.x >= sizeof(SharedRow) / sizeof(std::uint64_t)) return;
  for (std::int64_t row = blockIdx.y * gridDim.x + blockIdx.x; row < params.problem.rows;
       row += gridDim.x * gridDim.y) {
    reinterpret_cast<std::uint64_t*>(params.shared_rows + row)[threadIdx.x] = 0;
  }
}

template <DType kType, bool kProducts>
__global__ void __launch_bounds__(kReduceThreads, kReduceBlocksPerSm)
    exact_reduce(const __grid_constant__ ExactParams params) {
  __shared__ union {
    Enclosure slots[kReduceThreads];
    Recomputer<kType, kProducts> recomputer;
  } shared;
  __shared__ bool in_doubt[kReduceThreads];
  const ReduceProblem& problem = params.problem;
  if constexpr (kType == DType::bf16 && kProducts) {
    if (params.tries_packs && settle_by_packs(params, shared.slots)) return;
  }
  auto cursor = open_segment<kType, kProducts>(problem, params.grid);
  ptx::follow_earlier_grid(params.pass == Pass::second);

  bool doubts = false;
  if (kType == DType::f64 || params.one_word_will_do) {
    std::conditional_t<kType == DType::f64, TwoWordEstimate, OneWordEstimate> own;
    cursor.for_each_step([&](const auto& terms) { own.add(terms); },
                         [&](const auto& terms) { own.add_squares(terms); });
    if (params.is_plain) {
      doubts = settle<true>(params, own.sum(), shared.slots);
    } else if (params.pass == Pass::integers) {
      return shared.recomputer.add_share_to(*params.shared_rows, problem, 0, static_cast<int>(blockIdx.y),
                                            params.helpers);
    } else {
      doubts = settle<false>(params, own.sum(), shared.slots);
    }
  } else {
    TwoWordEstimate own;
    cursor.for_each_step_in_one_loop([&](const auto& terms) { own.add(terms); });
    doubts = settle<false>(params, own.sum(), shared.slots);
  }
  if (params.pass == Pass::first && params.helpers > 1) clear_shared_rows(params);
  if (params.pass == Pass::first || __syncthreads_or(doubts) == 0) return;

  in_doubt[threadIdx.x] = doubts;
  if (doubts && blockIdx.y == 0 && params.recomputed != nullptr)
    detail::AtomicUpdate::add(*params.recomputed, 1);
  __syncthreads();
  const ThreadPlace place(params.grid);
  for (int i = 0; i * place.lanes < place.span; ++i) {
    const std::int64_t row = place.first_row + i;
    if (!in_doubt[i * place.lanes]) continue;
    shared.recomputer.finish_row(params.shared_rows + row, problem, row, place.part, params.helpers);
  }
}

const void* kernel_for(DType input, bool products) {
  return arith::with_dtype(input, [products](auto type) {
    constexpr DType kType = decltype(type)::value;
    return reinterpret_cast<const void*>(products ? exact_reduce<kType, true> : exact_reduce<kType, false>);
  });
}

cudaError_t launch_pass(ExactParams params, int blocks_per_group, const Queue& queue) {
  const ReduceProblem& problem = params.problem;
  const ReduceOutput& out = problem.out;
  const bool reads_terms = params.pass == Pass::only || params.pass == Pass::first;
  if (!reads_terms) params.grid.steps = 0;
  params.one_word_will_do = out.results.dtype != DType::f64;
  // A second try stores the results again, so it must not read them.
  params.tries_packs =
      params.pass == Pass::only && out.results.dtype == DType::bf16 && out.beta == 0 && !out.takes_root;
  params.is_plain = params.pass != Pass::integers && params.grid.has_whole_warps_on_one_row() &&
                    !out.scales() && !out.takes_root;
  return launch_kernel(kernel_for(problem.input(), problem.terms == Terms::products), &params,
                       params.grid.launch_shape(problem.rows, blocks_per_group), queue);
}

}  // namespace

cudaError_t prepare_exact_reduce() { return load_reduce_kernels(kernel_for); }

cudaError_t launch_exact_reduce(const ReduceProblem& problem, const ReducePlan& plan, void* scratch,
                                std::uint64_t* recomputed, const Queue& queue) {
  auto* shared_rows =
      reinterpret_cast<SharedRow*>(static_cast<std::byte*>(scratch) + plan.parts_bytes(problem));
  ExactParams params{problem,
                     ReduceGrid(plan.first),
                     plan.parts == 1 ? Pass::only : Pass::first,
                     plan.parts,
                     plan.helpers,
                     scratch,
                     shared_rows,
                     recomputed};
  const cudaError_t status = launch_pass(params, plan.parts, queue);
  if (status != cudaSuccess || plan.parts == 1) return status;
  params.grid = ReduceGrid(plan.second);
  params.pass = Pass::second;
  return launch_pass(params, plan.helpers, queue);
}

cudaError_t fetch_exact_sum(const ReduceProblem& problem, int blocks, void* scratch, cudaStream_t stream,
                            ExactSum& sum) {
  const ExactParams params{problem, ReduceGrid(ReducePass{}),         Pass::integers, 1, blocks,
                           nullptr, static_cast<SharedRow*>(scratch), nullptr};
  return arith::with_dtype(problem.input(), [&](auto type) {
    detail::SumOf<decltype(type)::value> fetched{};
    cudaError_t status = cudaMemsetAsync(scratch, 0, sizeof fetched, stream);
    if (status == cudaSuccess) status = launch_pass(params, blocks, {stream});
    if (status == cudaSuccess)
      status = cudaMemcpyAsync(&fetched, scratch, sizeof fetched, cudaMemcpyDeviceToHost, stream);
    if (status == cudaSuccess) status = cudaStreamSynchronize(stream);
    sum.add_multiple(fetched, detail::one());
    return status;
  });
}

}  // namespace repro::cuda
