// Correctly rounded reductions: enclose each result, and recompute in integers those left in doubt.
//
// A row that one block holds is settled in the first pass. Otherwise each block of the second pass merges the
// row's parts for itself. All reach one verdict, so they can start to recompute with no further pass.
#include "kernels/arith/dispatch.hpp"
#include "kernels/cuda/exact_estimate.cuh"
#include "kernels/cuda/exact_recompute.cuh"
#include "kernels/cuda/ptx/grid.cuh"
#include "kernels/cuda/reduce_block.cuh"
#include "kernels/cuda/reduce_launch.hpp"

namespace repro::cuda {
namespace {

using arith::Enclosure;

enum class Pass : std::uint8_t { only, first, second, integers };

struct ExactParams {
  ReduceProblem problem;
  ReduceGrid grid;
  Pass pass;
  int parts;
  int helpers;
  Enclosure* enclosures;  // [row][part]
  SharedRow* shared_rows;
  std::uint64_t* recomputed;
};

template <DType kType, bool kProducts, bool kTwoWords>
__device__ __forceinline__ Enclosure enclose_terms(const ExactParams& params, const ThreadPlace& place) {
  const Segment segment(params.problem, params.grid, place, lane_step_terms(kType));
  ThreadEstimate<kTwoWords> estimate;
  for (std::int64_t k = segment.begin; k < segment.end; k += segment.step_terms) {
    estimate.add(
        StepTerms<kType, kProducts>(params.problem, place.row, k, segment.end, place.lane, place.lanes));
  }
  return estimate.enclosure();
}

__device__ __forceinline__ Enclosure enclose_parts(const ExactParams& params, const ThreadPlace& place) {
  Enclosure sum{};
  if (place.row >= params.problem.rows) return sum;
  const Enclosure* parts = params.enclosures + place.row * params.parts;
#pragma unroll 4
  for (int part = place.team * place.lanes + place.lane; part < params.parts;
       part += place.teams * place.lanes) {
    sum = sum + parts[part];
  }
  return sum;
}

__device__ __forceinline__ void clear_shared_rows(const ExactParams& params) {
  static_assert(sizeof(SharedRow) <= 8 * kReduceThreads);
  for (std::int64_t row = blockIdx.x; row < params.problem.rows; row += gridDim.x) {
    if (threadIdx.x < sizeof(SharedRow) / 8)
      reinterpret_cast<std::uint64_t*>(params.shared_rows + row)[threadIdx.x] = 0;
  }
}

template <DType kType, bool kProducts, bool kTwoWords>
__global__ void __launch_bounds__(kReduceThreads, kReduceBlocksPerSm)
    exact_reduce(const __grid_constant__ ExactParams params) {
  __shared__ union {
    Enclosure slots[kReduceThreads];
    Recomputer<kType, kProducts> recomputer;
  } shared;
  __shared__ bool in_doubt[kReduceThreads];
  const ReduceProblem& problem = params.problem;
  const ThreadPlace place(params.grid);
  const bool is_second = params.pass == Pass::second;
  ptx::follow_earlier_grid(is_second);
  if (params.pass == Pass::integers) {
    return shared.recomputer.add_share_to(*params.shared_rows, problem, 0, place.part, params.helpers);
  }

  Enclosure sum =
      is_second ? enclose_parts(params, place) : enclose_terms<kType, kProducts, kTwoWords>(params, place);
  sum = join_teams(join_lanes(sum, 1, place.lanes), place, shared.slots);
  const bool leads = place.leads_row() && place.row < problem.rows;
  // Scaling before the second pass keeps its blocks from reading an old result that one of them has replaced.
  if (leads && !is_second) sum = problem.out.scale_part(place.row, sum, place.part == 0);
  if (params.pass == Pass::first) {
    if (leads) params.enclosures[place.row * params.parts + place.part] = sum;
    if (params.helpers > 1) clear_shared_rows(params);
    return;
  }

  std::uint64_t bits = 0;
  const bool doubts = leads && !problem.out.decide(sum, bits);
  if (leads && place.part == 0) {
    if (!doubts) problem.out.store(place.row, bits);
    if (doubts && params.recomputed != nullptr) detail::AtomicUpdate::add(*params.recomputed, 1);
  }
  in_doubt[threadIdx.x] = doubts;
  if (__syncthreads_or(doubts) == 0) return;
  for (int i = 0; i * place.lanes < place.span; ++i) {
    const std::int64_t row = place.first_row + i;
    if (!in_doubt[i * place.lanes]) continue;
    shared.recomputer.finish_row(params.shared_rows + row, problem, row, place.part, params.helpers);
  }
}

// One word holds a thread's sum of narrower terms well enough, unless 48-bit products must give 53 good bits.
const void* kernel_for(DType input, bool products, DType output) {
  if (input == DType::f32 && products && output == DType::f64) {
    return reinterpret_cast<const void*>(exact_reduce<DType::f32, true, true>);
  }
  return arith::with_dtype(input, [products](auto type) {
    constexpr DType kType = decltype(type)::value;
    constexpr bool kTwoWords = kType == DType::f64;
    return reinterpret_cast<const void*>(products ? exact_reduce<kType, true, kTwoWords>
                                                  : exact_reduce<kType, false, kTwoWords>);
  });
}

cudaError_t launch_pass(ExactParams params, int blocks_per_group, const Queue& queue) {
  const ReduceProblem& problem = params.problem;
  return launch_kernel(
      kernel_for(problem.input(), problem.terms == Terms::products, problem.out.results.dtype), &params,
      {params.grid.groups * blocks_per_group, kReduceThreads}, queue);
}

}  // namespace

cudaError_t prepare_exact_reduce() {
  for (const DType input : arith::kAllTypes) {
    const cudaError_t status = load_kernels({kernel_for(input, false, input), kernel_for(input, true, input),
                                             kernel_for(input, true, DType::f64)});
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_exact_reduce(const ReduceProblem& problem, const ReducePlan& plan, void* scratch,
                                std::uint64_t* recomputed, const Queue& queue) {
  auto* shared_rows =
      reinterpret_cast<SharedRow*>(static_cast<std::byte*>(scratch) + plan.parts_bytes(problem));
  ExactParams params{problem,
                     {plan.first, problem.rows},
                     plan.parts == 1 ? Pass::only : Pass::first,
                     plan.parts,
                     plan.helpers,
                     static_cast<Enclosure*>(scratch),
                     shared_rows,
                     recomputed};
  const cudaError_t status = launch_pass(params, plan.parts, queue);
  if (status != cudaSuccess || plan.parts == 1) return status;
  params.grid = {plan.second, problem.rows};
  params.pass = Pass::second;
  return launch_pass(params, plan.helpers, queue);
}

cudaError_t fetch_exact_sum(const ReduceProblem& problem, int blocks, void* scratch, cudaStream_t stream,
                            ExactSum& sum) {
  const ExactParams params{
      problem, {ReducePass{}, 1}, Pass::integers, 1, blocks, nullptr, static_cast<SharedRow*>(scratch),
      nullptr};
  return arith::with_dtype(problem.input(), [&](auto type) {
    detail::SumOf<decltype(type)::value> fetched{};
    cudaError_t status = cudaMemsetAsync(scratch, 0, sizeof fetched, stream);
    if (status == cudaSuccess) status = launch_pass(params, blocks, {stream});
    if (status == cudaSuccess)
      status = cudaMemcpyAsync(&fetched, scratch, sizeof fetched, cudaMemcpyDeviceToHost, stream);
    if (status == cudaSuccess) status = cudaStreamSynchronize(stream);
    sum.add_multiple(fetched, detail::term_of(1.0));
    return status;
  });
}

}  // namespace repro::cuda
