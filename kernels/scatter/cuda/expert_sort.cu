// A counting sort of slots by expert. Each expert's block reads all the choices, which L2 holds, so the call
// is one kernel with no scratch.
#include <algorithm>

#include "kernels/cuda/runs.cuh"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/warp.cuh"
#include "kernels/scatter/cuda/launch.hpp"

namespace repro::cuda {
namespace {

// The slots that a warp loads at once.
constexpr int kWarpSlots = 32 * kRunLength;

__device__ __forceinline__ int add_lanes(int count) {
  return static_cast<int>(ptx::sum_in_warp(static_cast<unsigned>(count)));
}

__global__ void __launch_bounds__(1024) sort_slots(const __grid_constant__ ExpertSortProblem problem) {
  __shared__ int earlier_of_warp[32];
  __shared__ int own_of_warp[32];
  const auto group = static_cast<int>(blockIdx.x);
  const auto lane = static_cast<int>(threadIdx.x % 32);
  const auto warp = static_cast<int>(threadIdx.x / 32);
  const auto warps = static_cast<int>(blockDim.x / 32);
  const auto slots = static_cast<int>(problem.choices.size);
  const int share = arith::round_up(arith::ceil_div(slots, warps), 32);
  const int end = min((warp + 1) * share, slots);
  ptx::follow_earlier_grid(false);

  // A warp goes through its share in order. Past the end, a slot is in a later group than any.
  const auto for_each_slot = [&](const auto& visit) {
    for (int first = warp * share; first < end; first += kWarpSlots) {
      int groups[kRunLength];
#pragma unroll
      for (int i = 0; i < kRunLength; ++i) groups[i] = problem.group_of(min(first + 32 * i + lane, end - 1));
#pragma unroll
      for (int i = 0; i < kRunLength; ++i) {
        const int slot = first + 32 * i + lane;
        visit(slot, slot < end ? groups[i] : problem.experts + 1);
      }
    }
  };
  int earlier = 0;
  int own = 0;
  for_each_slot([&](int /*slot*/, int found) {
    earlier += found < group ? 1 : 0;
    own += found == group ? 1 : 0;
  });
  earlier = add_lanes(earlier);
  own = add_lanes(own);
  if (lane == 0) {
    earlier_of_warp[warp] = earlier;
    own_of_warp[warp] = own;
  }
  __syncthreads();
  int place = add_lanes((lane < warps ? earlier_of_warp[lane] : 0) + (lane < warp ? own_of_warp[lane] : 0));
  if (threadIdx.x == blockDim.x - 1 && group < problem.experts)
    store_index(problem.group_ends, group, place + own);
  if (own == 0) return;
  for_each_slot([&](int slot, int found) {
    const unsigned owners = __ballot_sync(kWholeWarp, found == group);
    if (found == group) problem.store(slot, group, place + __popc(owners & ((1U << lane) - 1)));
    place += __popc(owners);
  });
}

}  // namespace

cudaError_t prepare_expert_sort() { return load_kernels({reinterpret_cast<const void*>(sort_slots)}); }

cudaError_t launch_expert_sort(const ExpertSortProblem& problem, const Queue& queue) {
  const std::int64_t warps =
      std::clamp<std::int64_t>(arith::ceil_div<std::int64_t>(problem.choices.size, kWarpSlots), 1, 32);
  // The last block takes the slots that have no expert.
  return launch_kernel(reinterpret_cast<const void*>(sort_slots), &problem,
                       {problem.experts + 1, static_cast<int>(32 * warps)}, queue);
}

}  // namespace repro::cuda
