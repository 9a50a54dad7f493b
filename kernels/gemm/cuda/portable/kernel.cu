// The portable ordered GEMM, for every generation: the ieee arithmetic, and the tensor cores' where wgmma is
// missing or TMA cannot take the operands. All threads load, and all multiply.
#include <utility>

#include "kernels/gemm/cuda/common/fragment_scales.cuh"
#include "kernels/gemm/cuda/common/launch.hpp"
#include "kernels/gemm/cuda/common/run_tree.cuh"
#include "kernels/gemm/cuda/common/schedule.hpp"
#include "kernels/gemm/cuda/common/store_pairs.cuh"
#include "kernels/gemm/cuda/portable/aligned_chains.cuh"
#include "kernels/gemm/cuda/portable/products.cuh"
#include "kernels/gemm/cuda/portable/widened_parts.cuh"

namespace repro::cuda {
namespace {

struct Sm80Params {
  OperandLines a;
  OperandLines b;
  Schedule<std::int64_t> schedule;
  Groups groups;
  Output out;
  void* spill;
  int spilled_levels;
  bool block_scales;
  bool scales_after_tree;
  OutputModuli moduli;
};

// For operands in any layout.
template <DType kInput, PortableTile kTile>
class TileChains {
 public:
  using Sum = SumOf<kTile.family>;
  static constexpr int kSums = kTile.row_blocks * kTile.warp_width / 2;

  __device__ __forceinline__ TileChains(const Sm80Params& params, std::byte* shared,
                                        const Work<std::int64_t>& work)
      : a_(params.a, work.product, work.row, work.row_end),
        b_(params.b, work.product, work.col, work.col_end),
        shared_(shared) {}

  // Fetches run all but one stage ahead.
  __device__ __forceinline__ void add_to(Sum (&sums)[kSums], std::int64_t first_k, std::int64_t end_k) {
    constexpr int kLead = (kTile.stages - 1) * kTile.depth;
    int slot = 0;
    std::int64_t repeats_until = INT64_MIN;
#pragma unroll 1
    for (std::int64_t k = first_k - kLead; k < end_k; k += kTile.depth) {
      std::byte* target = shared_ + slot * kStageBytes;
      slot = slot + 1 == kTile.stages ? 0 : slot + 1;
      std::byte* stage = shared_ + slot * kStageBytes;
      ptx::wait_for_copies<kTile.stages - 2>();
      if (k >= first_k) {
        a_.complete(stage, k, end_k);
        b_.complete(stage + kBytesOfA, k, end_k);
      }
      __syncthreads();
      const bool fetches = k + kLead < end_k;
      if (is_ieee(kTile.family) && k <= repeats_until) {
        const int to_target = target == shared_ ? (1 - kTile.stages) * kStageBytes : kStageBytes;
        a_.repeat_fetch(to_target);
        b_.repeat_fetch(to_target);
      } else {
        a_.stop_fetching();
        b_.stop_fetching();
        if (fetches) {
          a_.start_fetch(target, k + kLead, end_k);
          b_.start_fetch(target + kBytesOfA, k + kLead, end_k);
          if (a_.can_repeat() && b_.can_repeat()) repeats_until = end_k - kLead - kTile.depth;
        }
      }
      if (k >= first_k) {
        TileProducts::multiply(sums, a_, b_, stage, stage + kBytesOfA, warp_place<kTile>());
      } else {
        a_.template continue_fetch<1>(0);
        b_.template continue_fetch<1>(0);
      }
      ptx::commit_copies();
      if (fetches) {
        a_.finish_fetch(target);
        b_.finish_fetch(target + kBytesOfA);
      }
    }
    TileProducts::to_fragments(sums);
  }

 private:
  using TileProducts = Products<kTile, kInput>;
  using StageA = typename TileProducts::template Stage<kTile.rows(), true>;
  using StageB = typename TileProducts::template Stage<kTile.width(), false>;
  static constexpr int kStageBytes = kTile.stage_bytes();
  static constexpr int kBytesOfA = kTile.operand_bytes(kTile.rows());

  StageA a_;
  StageB b_;
  std::byte* shared_;
};

template <PortableTile kTile>
__device__ __forceinline__ FragmentPlace place_of_warp(const Work<std::int64_t>& work) {
  const WarpPlace warp = warp_place<kTile>();
  return {work.row + warp.row, work.col + warp.col, kFragmentRows, work.row, work.row_end, work.col,
          work.col_end};
}

// Starts the sums from +0 and takes them from `first_k` to `end_k`.
template <DType kInput, PortableTile kTile, class Sum, int kSums>
__device__ __forceinline__ void run_chain(Sum (&sums)[kSums], const Sm80Params& params, std::byte* shared,
                                          const Work<std::int64_t>& work, std::int64_t first_k,
                                          std::int64_t end_k) {
  using Aligned = AlignedChains<kTile>;
#pragma unroll
  for (Sum& sum : sums) sum = 0;
  if constexpr (traits(kTile.family).is_replay && !ptx::kHasFloatMma) {
    __trap();  // The call has been refused.
  } else if constexpr (is_ieee(kTile.family)) {
    TileChains<kInput, kTile>(params, shared, work).add_to(sums, first_k, end_k);
  } else if constexpr (kTile.family == Family::widened_fp8) {
    WidenedParts<kTile> parts(sums, params.a, params.b, work.product, place_of_warp<kTile>(work),
                              params.block_scales, first_k);
    Aligned(params.a, params.b, work, ptx::shared_address(shared), first_k, end_k).run(parts);
  } else if (kTile.needs_aligned_lines() ||
             (Aligned::suits(params.a, work.product) && Aligned::suits(params.b, work.product))) {
    PlainSteps<kInput, kTile> steps{sums};
    Aligned(params.a, params.b, work, ptx::shared_address(shared), first_k, end_k).run(steps);
  } else if constexpr (!kTile.needs_aligned_lines()) {
    TileChains<kInput, kTile>(params, shared, work).add_to(sums, first_k, end_k);
  }
  if constexpr (kTile.family != Family::int8) {
    // A run is never -0.
#pragma unroll
    for (Sum& sum : sums) sum = ptx::pinned_add(Sum{0}, sum);
  }
}

template <std::size_t kIndex>
constexpr PortableTile kPortableTileAt = kPortableTiles[kIndex];

template <DType kInput, std::size_t kIndex>
__global__ void __launch_bounds__(kPortableTileAt<kIndex>.threads(), kPortableTileAt<kIndex>.blocks_per_sm)
    ordered_gemm_sm80(const __grid_constant__ Sm80Params params) {
  constexpr PortableTile kTile = kPortableTileAt<kIndex>;
  constexpr int kSums = kTile.row_blocks * kTile.warp_width / 2;
  using Real = RealOf<kTile.family>;
  extern __shared__ __align__(128) std::byte shared[];
  const auto& schedule = params.schedule;
  ptx::follow_earlier_grid(false);

  GroupCursor cursor;
  Work<std::int64_t> work{};
  for (std::uint32_t index = blockIdx.x; schedule.find(index, params.groups, cursor, work);
       index += gridDim.x) {
    const std::int64_t first_run = schedule.first_run(work.part);
    const std::int64_t runs = schedule.first_run(work.part + 1) - first_run;
    RunTree<Real, kSums, kTile.register_levels, kTile.threads() / 32> tree(
        {nullptr, 0, params.spill, params.spilled_levels});
    Real values[kSums];
    std::int64_t run = 0;
    do {
      SumOf<kTile.family> sums[kSums];
      run_chain<kInput, kTile>(sums, params, shared, work, schedule.first_k(first_run + run),
                               schedule.first_k(first_run + run + 1));
      to_reals(sums, values, params.out.c.dtype, params.moduli, work.product);
      if (kTile.family != Family::int8) tree.add_run(values, run, runs);
    } while (++run < runs);

    const FragmentPlace place = place_of_warp<kTile>(work);
    if constexpr (element_bytes(kTile.family) == 1) {
      if (params.scales_after_tree) {
        FragmentScales<kTile.row_blocks, kTile.warp_width> scales;
        scales.load(params.a.scales_of(work.product), params.b.scales_of(work.product), place);
        scales.apply(values);
      }
    }
    const Output out = params.out.at(schedule.output_of(work.product, work.part));
    if constexpr (is_ieee(kTile.family) && kSums >= 32) {
      if (takes_pairs<Real>(out, place)) {
        store_pairs<kTile.row_blocks, kTile.warp_width>(values, out, place);
        continue;
      }
    }
    // The stages are free now, and serve as staging.
    __syncthreads();
    store_fragments<kTile.family, kTile.row_blocks, kTile.warp_width>(
        values, reinterpret_cast<Real*>(shared) + threadIdx.x / 32 * kFragmentRows * kStagedColumns, out,
        place);
  }
}

// Only the two 16-bit types need a kernel each.
template <std::size_t kIndex>
const void* portable_kernel_at(DType input) {
  constexpr Family kFamily = kPortableTiles[kIndex].family;
  if constexpr (kFamily == Family::half) {
    return reinterpret_cast<const void*>(input == DType::bf16 ? ordered_gemm_sm80<DType::bf16, kIndex>
                                                              : ordered_gemm_sm80<DType::f16, kIndex>);
  } else {
    constexpr DType kInput = kFamily == Family::int8 ? DType::i8 : DType::f32;
    return reinterpret_cast<const void*>(ordered_gemm_sm80<kInput, kIndex>);
  }
}

const void* portable_kernel_for(DType input, int tile) {
  static const auto kernels = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&portable_kernel_at<kIndex>...};
  }(std::make_index_sequence<kPortableTiles.size()>());
  return kernels[tile](input);
}

}  // namespace

cudaError_t prepare_portable(int shared_bytes_per_block) {
  for (int tile = 0; tile < std::ssize(kPortableTiles); ++tile) {
    const int bytes = kPortableTiles[tile].shared_bytes();
    if (bytes > shared_bytes_per_block) continue;
    const cudaError_t status =
        load_kernels({portable_kernel_for(DType::bf16, tile), portable_kernel_for(DType::f16, tile)}, bytes);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_portable(const GemmProblem& problem, const GemmPlan& plan, void* spill,
                            const Queue& queue) {
  const PortableTile& tile = kPortableTiles[plan.tile];
  const Sm80Params params{{problem, problem.a}, {problem, problem.b}, {problem, plan},
                          problem.groups,       problem.out,          spill,
                          plan.spilled_levels,  problem.block_scales, problem.scales_after_tree(),
                          problem.moduli};
  return launch_kernel(portable_kernel_for(problem.a.dtype, plan.tile), &params,
                       {plan.blocks, tile.threads(), tile.shared_bytes()}, queue);
}

}  // namespace repro::cuda
