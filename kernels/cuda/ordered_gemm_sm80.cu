// Ordered GEMM by mma.sync: for sm_80 to sm_100, and for operands that TMA cannot take. The instruction runs
// the GPU's own arithmetic: one hopper block, or two ampere blocks in ascending k.
#include <utility>

#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/leaf_tree.cuh"
#include "kernels/cuda/schedule.hpp"
#include "kernels/cuda/sm80_operand.cuh"
#include "kernels/cuda/store_fragments.cuh"

namespace repro::cuda {
namespace {

struct Sm80Params {
  OperandLines a;
  OperandLines b;
  Schedule<std::int64_t> schedule;
  Output out;
  std::int64_t part_stride;
  void* spill;
  int spilled_levels;
};

template <DType kInput, MmaTile kTile>
class TileChains {
 public:
  using StageA = OperandStage<kTile.rows(), kTile.depth, kTile.threads()>;
  using StageB = OperandStage<kTile.width(), kTile.depth, kTile.threads()>;
  static constexpr int kSums = kTile.row_blocks * kTile.warp_width / 2;
  static constexpr int kStageBytes = kTile.stage_bytes();

  __device__ __forceinline__ TileChains(const Sm80Params& params, std::byte* shared, std::int64_t row,
                                        std::int64_t col)
      : a_(params.a, row, params.out.rows), b_(params.b, col, params.out.cols), shared_(shared) {}

  static __device__ __forceinline__ int warp_row() {
    return static_cast<int>(threadIdx.x / 32 % kTile.warps_down) * kTile.row_blocks * kFragmentRows;
  }
  static __device__ __forceinline__ int warp_col() {
    return static_cast<int>(threadIdx.x / 32 / kTile.warps_down) * kTile.warp_width;
  }

  // Starts the sums from +0 and takes them from `first_k` to `end_k`. Fetches run all but one stage ahead.
  __device__ __forceinline__ void run_leaf(float (&sums)[kSums], std::int64_t first_k, std::int64_t end_k) {
    constexpr int kLead = (kTile.stages - 1) * kTile.depth;
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] = 0;
    int slot = 0;
#pragma unroll 1
    for (std::int64_t k = first_k - kLead; k < end_k; k += kTile.depth) {
      std::byte* target = shared_ + slot * kStageBytes;
      slot = slot + 1 == kTile.stages ? 0 : slot + 1;
      ptx::wait_for_copies<kTile.stages - 2>();
      __syncthreads();
      const bool fetches = k + kLead < end_k;
      if (fetches) {
        a_.start_fetch(target, k + kLead, end_k);
        b_.start_fetch(target + StageA::kBytes, k + kLead, end_k);
      }
      ptx::commit_copies();
      if (k >= first_k) multiply(sums, shared_ + slot * kStageBytes);
      if (fetches) {
        a_.finish_fetch(target);
        b_.finish_fetch(target + StageA::kBytes);
      }
    }
    // Hopper never gives -0, but no recording shows that of the other generations.
#pragma unroll
    for (int i = 0; i < kSums; ++i) sums[i] = ptx::pinned_add(0, sums[i]);
  }

 private:
  __device__ __forceinline__ void multiply(float (&sums)[kSums], const std::byte* stage) const {
#pragma unroll
    for (int k = 0; k < kTile.depth; k += 16) {
      std::uint32_t a[kTile.row_blocks][4];
#pragma unroll
      for (int block = 0; block < kTile.row_blocks; ++block) {
        a_.read(a[block], stage, warp_row() + block * kFragmentRows, k);
      }
#pragma unroll
      for (int col = 0; col < kTile.warp_width; col += 16) {
        std::uint32_t b[4];
        b_.read(b, stage + StageA::kBytes, warp_col() + col, k);
#pragma unroll
        for (int block = 0; block < kTile.row_blocks; ++block) {
          float* piece = sums + (block * kTile.warp_width + col) / 2;
          ptx::mma<kInput>(piece, a[block], b[0], b[2]);
          ptx::mma<kInput>(piece + 4, a[block], b[1], b[3]);
        }
      }
    }
  }

  StageA a_;
  StageB b_;
  std::byte* shared_;
};

template <std::size_t kIndex>
constexpr MmaTile kTileAt = kMmaTiles[kIndex];

template <DType kInput, std::size_t kIndex>
__global__ void __launch_bounds__(kTileAt<kIndex>.threads(), kTileAt<kIndex>.blocks_per_sm)
    ordered_gemm_sm80(const __grid_constant__ Sm80Params params) {
  constexpr MmaTile kTile = kTileAt<kIndex>;
  using Chains = TileChains<kInput, kTile>;
  extern __shared__ __align__(128) std::byte shared[];
  const auto& schedule = params.schedule;
  ptx::wait_for_earlier_grid();

  for (std::uint32_t index = blockIdx.x; index < schedule.total(); index += gridDim.x) {
    const Work work = schedule.work(index);
    const std::int64_t row = std::int64_t{work.down} * kTile.rows();
    const std::int64_t col = std::int64_t{work.across} * kTile.width();
    const std::int64_t first_leaf = schedule.first_leaf(work.part);
    const std::int64_t leaves = schedule.first_leaf(work.part + 1) - first_leaf;
    Chains chains(params, shared, row, col);
    LeafTree<Chains::kSums, kTile.register_levels, kTile.threads() / 32> tree(
        {nullptr, 0, params.spill, params.spilled_levels});
    float sums[Chains::kSums];
    std::int64_t leaf = 0;
    do {
      chains.run_leaf(sums, schedule.first_k(first_leaf + leaf), schedule.first_k(first_leaf + leaf + 1));
      tree.add_leaf(sums, leaf, leaves);
    } while (++leaf < leaves);

    // The stages are free now, and serve as staging.
    __syncthreads();
    store_fragments<kTile.row_blocks, kTile.warp_width>(
        sums, reinterpret_cast<float*>(shared + threadIdx.x / 32 * kMinStagingBytes), params.out,
        work.part * params.part_stride,
        {row + Chains::warp_row(), col + Chains::warp_col(), kFragmentRows, row, params.out.rows, col});
  }
}

const void* kernel_for(DType input, int tile) {
  static const auto kernels = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{
        std::pair{&ordered_gemm_sm80<DType::bf16, kIndex>, &ordered_gemm_sm80<DType::f16, kIndex>}...};
  }(std::make_index_sequence<kMmaTiles.size()>());
  return reinterpret_cast<const void*>(input == DType::bf16 ? kernels[tile].first : kernels[tile].second);
}

}  // namespace

cudaError_t prepare_sm80() {
  for (int tile = 0; tile < std::ssize(kMmaTiles); ++tile) {
    for (const DType input : {DType::bf16, DType::f16}) {
      const cudaError_t status =
          cudaFuncSetAttribute(kernel_for(input, tile), cudaFuncAttributeMaxDynamicSharedMemorySize,
                               kMmaTiles[tile].shared_bytes());
      if (status != cudaSuccess) return status;
    }
  }
  return cudaSuccess;
}

cudaError_t launch_sm80(const KernelArguments& arguments, const GemmPlan& plan, const Queue& queue) {
  const GemmProblem& problem = arguments.problem;
  const MmaTile& tile = kMmaTiles[plan.tile];
  Sm80Params params{OperandLines(problem.a), OperandLines(problem.b), {problem, plan},    problem.out,
                    arguments.part_stride,   arguments.spill,         plan.spilled_levels};
  return launch_kernel(kernel_for(problem.input, plan.tile), &params,
                       {plan.blocks, tile.threads(), tile.shared_bytes()}, queue);
}

}  // namespace repro::cuda
