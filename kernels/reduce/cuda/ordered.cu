// The pairwise tree. A pack, a team's step, its segment and a block's part are each a subtree, and the second
// pass is the same kernel, run on the parts.
#include "kernels/arith/dispatch.hpp"
#include "kernels/ptx/grid.cuh"
#include "kernels/reduce/cuda/block.cuh"
#include "kernels/reduce/cuda/launch.hpp"

namespace repro::cuda {
namespace {

struct OrderedParams {
  ReduceProblem problem;
  ReduceGrid grid;
  void* parts = nullptr;  // if it is not null, the sums go here
  int part_pitch = 0;
  bool is_second = false;
};

// A sum for each of a step's packs. They cross lanes together, so that their latencies overlap.
template <class Real>
struct PackSums {
  Real of[kPacksPerStep];

  template <class Make>
  __device__ __forceinline__ static PackSums from(const Make& make) {
    PackSums sums;
#pragma unroll
    for (int pack = 0; pack < kPacksPerStep; ++pack) sums.of[pack] = make(pack);
    return sums;
  }

  __device__ __forceinline__ friend PackSums operator+(const PackSums& left, const PackSums& right) {
    return from([&](int pack) { return left.of[pack] + right.of[pack]; });
  }
  __device__ __forceinline__ friend PackSums from_lane(const PackSums& sums, int distance) {
    return from([&](int pack) { return cuda::from_lane(sums.of[pack], distance); });
  }
};

template <DType kType, bool kProducts>
__device__ __forceinline__ arith::TreeType<kType> add_pack(const StepTerms<kType, kProducts>& terms,
                                                           int pack) {
  return add_pairwise<Packs<kType>::kPackTerms>([&](int i) {
    return kProducts ? terms.x.value(pack, i) * terms.y.value(pack, i) : terms.x.value(pack, i);
  });
}

template <DType kType, bool kProducts>
__device__ __forceinline__ arith::TreeType<kType> add_step(const StepTerms<kType, kProducts>& terms,
                                                           int lanes) {
  const auto own = PackSums<arith::TreeType<kType>>::from([&](int pack) { return add_pack(terms, pack); });
  const auto team = join_lanes(own, 1, lanes);
  return add_pairwise<kPacksPerStep>([&](int pack) { return team.of[pack]; });
}

// Shuffles take a tenth of a long sum's energy. So two lanes that have two sums to join each finish one, with
// one shuffle in all. Lane l gets sum l % kCount of those from `first` on, over its kCount lanes.
template <int kCount, int kNearest, class Sum>
__device__ __forceinline__ auto join_and_deal(const Sum& sum, int first = 0) {
  if constexpr (kCount == 1) {
    return sum(first);
  } else {
    constexpr int kDistance = kNearest * kCount / 2;
    const auto left = join_and_deal<kCount / 2, kNearest>(sum, first);
    const auto right = join_and_deal<kCount / 2, kNearest>(sum, first + kCount / 2);
    const bool keeps_right = (threadIdx.x & kDistance) != 0;
    return (keeps_right ? right : left) + from_lane(keeps_right ? left : right, kDistance);
  }
}

// A group has a pack for each lane of a warp.
constexpr int kGroupLevels = 3;
constexpr int kGroupSteps = 1 << kGroupLevels;
static_assert(kGroupSteps * kPacksPerStep == 32);

__device__ __forceinline__ auto add_group(const auto& next_step) {
  const auto of_lanes_pack = join_and_deal<kGroupSteps, kPacksPerStep>([&](int /*step*/) {
    const auto terms = next_step();
    return join_and_deal<kPacksPerStep, 1>([&](int pack) { return add_pack(terms, pack); });
  });
  return join_lanes(of_lanes_pack, 1, 32);
}

// The tree over a segment's steps. Its lower levels are registers, because a store to local memory for each
// step costs a sixth of the bandwidth.
template <class Real>
class StepTree {
 public:
  __device__ __forceinline__ explicit StepTree(arith::PairwiseSum<Real>& upper) : upper_(upper) {}

  // The sum of 2^kLevel steps, which follow a multiple of that many.
  template <int kLevel = 0>
  __device__ __forceinline__ void add(Real sum) {
    if (add_to_lower(sum, kLevel)) upper_.add(count_ >> kLowerLevels, sum);
    count_ += 1 << kLevel;
  }

  [[nodiscard]] __device__ __forceinline__ Real root() {
    Real sum = 0;
#pragma unroll
    for (int level = 0; level < kLowerLevels; ++level) sum += (count_ >> level & 1) != 0 ? lower_[level] : 0;
    if (count_ >> kLowerLevels == 0) return sum;
    upper_.add(count_ >> kLowerLevels, sum);
    return upper_.root((count_ >> kLowerLevels) + 1);
  }

 private:
  static constexpr int kLowerLevels = 6;

  // Returns whether the sum has grown past the lower levels.
  __device__ __forceinline__ bool add_to_lower(Real& sum, int first_level) {
    bool carries = true;
#pragma unroll
    for (int level = first_level; level < kLowerLevels; ++level) {
      const bool waits = (count_ >> level & 1) != 0;
      if (carries && waits) sum = lower_[level] + sum;
      if (carries && !waits) lower_[level] = sum;
      carries = carries && waits;
    }
    return carries;
  }

  Real lower_[kLowerLevels] = {};
  std::uint64_t count_ = 0;
  arith::PairwiseSum<Real>& upper_;
};

template <DType kType, bool kProducts>
__global__ void __launch_bounds__(kReduceThreads, kReduceBlocksPerSm)
    ordered_reduce(const __grid_constant__ OrderedParams params) {
  using Real = arith::TreeType<kType>;
  __shared__ Real slots[kReduceThreads];
  const ReduceProblem& problem = params.problem;
  auto cursor = open_segment<kType, kProducts>(problem, params.grid);
  ptx::follow_earlier_grid(params.is_second);

  const ThreadPlace place(params.grid);
  arith::PairwiseSum<Real> upper_levels;
  StepTree<Real> tree(upper_levels);
  // Products have half as many shuffles for each byte, and no registers to spare.
  if constexpr (!kProducts) {
    cursor.template take_dense_groups<kGroupSteps>(
        [&](const auto& next_step) { tree.template add<kGroupLevels>(add_group(next_step)); });
  }
  cursor.for_each_step(
      [&](const StepTerms<kType, kProducts>& terms) { tree.add(add_step(terms, place.lanes)); });
  const Real sum = join_teams(tree.root(), place, slots);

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
                       params.grid.launch_shape(params.problem.rows, parts), queue);
}

}  // namespace

cudaError_t prepare_ordered_reduce() { return load_reduce_kernels(kernel_for); }

cudaError_t launch_ordered_reduce(const ReduceProblem& problem, const ReducePlan& plan, void* scratch,
                                  const Queue& queue) {
  if (plan.parts == 1) return launch_pass({problem, ReduceGrid(plan.first)}, 1, queue);
  const cudaError_t status =
      launch_pass({problem, ReduceGrid(plan.first), scratch, plan.part_pitch()}, plan.parts, queue);
  if (status != cudaSuccess) return status;
  return launch_pass({plan.tree_of_parts(problem, scratch), ReduceGrid(plan.second), nullptr, 0, true}, 1,
                     queue);
}

}  // namespace repro::cuda
