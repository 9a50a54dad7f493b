// The pairwise tree. A pack, a team's step, its segment and a block's part are each a subtree, and the second
// pass is the same kernel, run on the parts.
#include "kernels/arith/dispatch.hpp"
#include "kernels/cuda/ptx/grid.cuh"
#include "kernels/cuda/reduce_block.cuh"
#include "kernels/cuda/reduce_launch.hpp"
#include "kernels/cuda/reduce_terms.cuh"

namespace repro::cuda {
namespace {

struct OrderedParams {
  ReduceProblem problem;
  ReduceGrid grid;
  void* parts = nullptr;  // if it is not null, the sums go here
  int part_pitch = 0;
  bool is_second = false;
};

template <DType kType, bool kProducts>
__device__ __forceinline__ arith::TreeType<kType> add_step(const StepTerms<kType, kProducts>& terms,
                                                           int lanes) {
  arith::TreeType<kType> sums[kPacksPerStep];
#pragma unroll
  for (int pack = 0; pack < kPacksPerStep; ++pack) {
    sums[pack] = add_pairwise<Packs<kType>::kPackTerms>([&](int i) {
      return kProducts ? terms.x.value(pack, i) * terms.y.value(pack, i) : terms.x.value(pack, i);
    });
  }
  for (int distance = 1; distance < lanes; distance *= 2) {
#pragma unroll
    for (int pack = 0; pack < kPacksPerStep; ++pack) sums[pack] += from_lane(sums[pack], distance);
  }
  return add_pairwise<kPacksPerStep>([&](int pack) { return sums[pack]; });
}

template <DType kType, bool kProducts>
__global__ void __launch_bounds__(kReduceThreads, kReduceBlocksPerSm)
    ordered_reduce(const __grid_constant__ OrderedParams params) {
  using Real = arith::TreeType<kType>;
  __shared__ Real slots[kReduceThreads];
  const ReduceProblem& problem = params.problem;
  const ThreadPlace place(params.grid);
  const Segment segment(problem, params.grid, place, lane_step_terms(kType));
  ptx::follow_earlier_grid(params.is_second);

  arith::PairwiseSum<Real> tree;
  Real sum = 0;
  for (std::int64_t k = segment.begin; __any_sync(~0U, k < segment.end) != 0; k += segment.step_terms) {
    sum = add_step(StepTerms<kType, kProducts>(problem, place.row, k, segment.end, place.lane, place.lanes),
                   place.lanes);
    if (params.grid.steps > 1 && place.lane == 0) tree.add(sum);
  }
  sum = join_teams(params.grid.steps > 1 ? tree.root() : sum + 0, place, slots);

  if (!place.leads_row() || place.row >= problem.rows) return;
  if (params.parts != nullptr) {
    static_cast<Real*>(params.parts)[place.row * params.part_pitch + place.part] = sum;
  } else {
    problem.out.finish_ordered(place.row, sum);
  }
}

const void* kernel_for(DType input, bool products) {
  return arith::with_dtype(input, [products](auto type) {
    constexpr DType kType = decltype(type)::value;
    return reinterpret_cast<const void*>(products ? ordered_reduce<kType, true>
                                                  : ordered_reduce<kType, false>);
  });
}

cudaError_t launch_pass(OrderedParams params, int parts, const Queue& queue) {
  return launch_kernel(kernel_for(params.problem.input(), params.problem.terms == Terms::products), &params,
                       {params.grid.groups * parts, kReduceThreads}, queue);
}

}  // namespace

cudaError_t prepare_ordered_reduce() {
  for (const DType input : arith::kAllTypes) {
    const cudaError_t status = load_kernels({kernel_for(input, false), kernel_for(input, true)});
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_ordered_reduce(const ReduceProblem& problem, const ReducePlan& plan, void* scratch,
                                  const Queue& queue) {
  if (plan.parts == 1) return launch_pass({problem, {plan.first, problem.rows}}, 1, queue);
  const cudaError_t status =
      launch_pass({problem, {plan.first, problem.rows}, scratch, plan.part_pitch()}, plan.parts, queue);
  if (status != cudaSuccess) return status;
  return launch_pass({plan.tree_of_parts(problem, scratch), {plan.second, problem.rows}, nullptr, 0, true}, 1,
                     queue);
}

}  // namespace repro::cuda
