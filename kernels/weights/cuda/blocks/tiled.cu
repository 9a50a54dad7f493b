// Products with GGUF's blocks for many rows of a. A stage holds one part of a block's tile, and each warp
// takes two strips through all of K.
#include "kernels/ptx/copy.cuh"
#include "kernels/weights/cuda/blocks/part.cuh"
#include "kernels/weights/cuda/sums.cuh"

namespace repro::cuda {
namespace {

constexpr int kWarpWidth = WeightsPlan::kWarpWidth;
constexpr int kWarpStrips = WeightsPlan::kWarpRows / weights::kBlockRows;
constexpr int kMostTiledThreads = 256;

// Rows are 32 bytes apart in the banks. In this order, neither the codes of rows 2 i and 2 i + 1 nor the
// tails of all even rows meet there.
__device__ __forceinline__ int slot_of_row(int row) {
  return row / 8 * 8 + (row % 2 == 0 ? row % 8 / 2 : row % 8 / 2 ^ 6);
}

// A stage has a's rows, and then each strip's part.
template <class Weights>
class TileProduct {
 public:
  __device__ __forceinline__ TileProduct(const WeightsParams& params, const WeightsWork& work,
                                         std::byte* shared)
      : params_(params), work_(work), shared_(shared), spans_(params.weights.layout) {}

  __device__ __forceinline__ void run() const {
    const int warps_down = params_.plan.rows / WeightsPlan::kWarpRows;
    const int first_strip = warp() % warps_down * kWarpStrips;
    const int first_row = warp() / warps_down * kWarpWidth;
    __syncthreads();
    start_loading(0);
    float sums[kWarpWidth];
    LocalTree<kWarpWidth> tree;
    int part = 0;
#pragma unroll 1
    for (int run = 0; run < params_.runs; ++run) {
#pragma unroll
      for (float& sum : sums) sum = 0;
#pragma unroll 1
      for (const int end = end_of_run(params_, run); part < end; ++part) {
        ptx::wait_for_copies<0>();
        __syncthreads();
        if (part + 1 < params_.parts) start_loading(part + 1);
        if (work_.row + first_row < work_.row_end) add_part(sums, part, first_strip, first_row);
      }
      tree.add_run(sums, run, params_.runs);
    }
    store_sums<kWarpStrips, kWarpWidth>(
        sums, tree, params_, work_,
        {static_cast<int>(work_.row) + first_row,
         static_cast<int>(work_.col) + first_strip * weights::kBlockRows, weights::kBlockRows});
  }

 private:
  __device__ __forceinline__ static int warp() { return static_cast<int>(threadIdx.x / 32); }
  __device__ __forceinline__ static int lane() { return static_cast<int>(threadIdx.x % 32); }

  [[nodiscard]] __device__ __forceinline__ ActivationPart* rows_of(int part) const {
    return reinterpret_cast<ActivationPart*>(shared_ +
                                             part % WeightsPlan::kTiledStages * params_.stage_bytes);
  }
  [[nodiscard]] __device__ __forceinline__ std::byte* strip_of(int part, int strip) const {
    return reinterpret_cast<std::byte*>(rows_of(part) + params_.plan.width) + strip * spans_.bytes;
  }

  // The sums of rows and strips that do not exist are never stored.
  __device__ __forceinline__ void start_loading(int part) const {
    const weights::Layout& layout = params_.weights.layout;
    const auto warps = static_cast<int>(blockDim.x / 32);
    const std::uint32_t first_strip = work_.col / weights::kBlockRows;
    const int strips =
        min(params_.plan.rows / weights::kBlockRows, static_cast<int>(layout.strips - first_strip));
    const int bytes = spans_.tiles_of(part) * layout.tile_bytes;
#pragma unroll 1
    for (int strip = warp(); strip < strips; strip += warps) {
      const std::byte* const source =
          params_.weights.tile(work_.product, first_strip + strip, part * spans_.tiles) + 16 * lane();
      const ptx::SharedAddress target = ptx::shared_address(strip_of(part, strip)) + 16 * lane();
#pragma unroll
      for (int at = 0; at < Weights::kBytes; at += 16 * 32)
        ptx::copy_async_if<16>(at + 16 * lane() < bytes, target + at, source + at);
    }
    // Two threads take a row.
    const int rows = min(params_.plan.width, static_cast<int>(work_.row_end - work_.row));
#pragma unroll 1
    for (int row = static_cast<int>(threadIdx.x / 2); row < rows; row += 16 * warps) {
      const auto* const source =
          reinterpret_cast<const std::byte*>(params_.activations +
                                             std::int64_t{work_.row + row} * params_.parts + part) +
          lane() % 2 * 16;
      const ptx::SharedAddress target =
          ptx::shared_address(rows_of(part) + slot_of_row(row)) + lane() % 2 * 16;
#pragma unroll
      for (unsigned at = 0; at < sizeof(ActivationPart); at += 32)
        ptx::copy_async_if<16>(true, target + at, source + at);
    }
    ptx::commit_copies();
  }

  __device__ __forceinline__ void add_part(float (&sums)[kWarpWidth], int part, int first_strip,
                                           int first_row) const {
    Weights held[kWarpStrips];
#pragma unroll
    for (int i = 0; i < kWarpStrips; ++i)
      held[i].load(strip_of(part, first_strip + i), spans_.tiles_of(part));
#pragma unroll
    for (int row = 0; row < kWarpWidth; row += 8) {
      const ActivationPart* const rows = rows_of(part) + first_row + row;
      const PartActivations x(rows[slot_of_row(lane() / 4)], rows[slot_of_row(lane() % 4 * 2)],
                              rows[slot_of_row(lane() % 4 * 2 + 1)]);
#pragma unroll
      for (int strip = 0; strip < kWarpStrips; ++strip) {
        float of_part[4];
        held[strip].multiply(x, of_part);
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[(strip * kWarpWidth + row) / 2 + i] += of_part[i];
      }
    }
  }

  const WeightsParams& params_;
  const WeightsWork& work_;
  std::byte* shared_;
  PartSpans spans_;
};

template <class Weights>
__global__ void __launch_bounds__(kMostTiledThreads, 1)
    tiled_blocks(const __grid_constant__ WeightsParams params) {
  extern __shared__ __align__(16) std::byte shared[];
  ptx::follow_earlier_grid(true);
  WeightsWork work{};
  for (TileWalk walk; walk.next(params, work);) TileProduct<Weights>(params, work, shared).run();
}

const void* tiled_kernel(WeightFormat format) {
  return with_part_weights(format, []<class Weights>(std::type_identity<Weights>) {
    return reinterpret_cast<const void*>(tiled_blocks<Weights>);
  });
}

}  // namespace

cudaError_t prepare_tiled_blocks(int shared_bytes_per_block) {
  for (const WeightFormat format : weights::kGgufFormats) {
    const cudaError_t status = load_kernels({tiled_kernel(format)}, shared_bytes_per_block);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_tiled_blocks(const WeightsParams& params, const Queue& queue) {
  const WeightsPlan& plan = params.plan;
  const int warps = plan.rows / WeightsPlan::kWarpRows * (plan.width / kWarpWidth);
  return launch_kernel(tiled_kernel(params.weights.layout.format), &params,
                       {params.blocks, 32 * warps, WeightsPlan::kTiledStages * params.stage_bytes}, queue);
}

}  // namespace repro::cuda
