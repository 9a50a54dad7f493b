// Products with GGUF's blocks for many rows of a, on any GPU. Each warp takes two strips by 32 rows of a.
#include "kernels/weights/cuda/blocks/mma.cuh"
#include "kernels/weights/cuda/blocks/stages.cuh"

namespace repro::cuda {
namespace {

// A stage has a's rows, and then each strip's part.
template <class Weights>
class TiledProduct {
 public:
  static constexpr int kStrips = 2;
  static constexpr int kWidth = 32;

  __device__ __forceinline__ TiledProduct(const WeightsParams& params, int warp)
      : params_(params),
        warp_(warp),
        first_strip_(warp * kStrips % params.plan.strips()),
        first_row_(warp * kStrips / params.plan.strips() * kWidth) {}

  [[nodiscard]] __device__ __forceinline__ SumsPlace begin(const WeightsWork& work) const {
    return {static_cast<int>(work.row) + first_row_,
            static_cast<int>(work.col) + first_strip_ * weights::kTileRows, weights::kTileRows};
  }

  // The sums of rows and strips that do not exist are never stored.
  __device__ __forceinline__ void load(StageLoads& loads, const WeightsWork& work, int part) const {
    const auto warps = static_cast<int>(blockDim.x / 32);
#pragma unroll 1
    for (int strip = warp_; strip < strips_of(params_, work); strip += warps)
      loads.copy_parts<Weights>(strip_at(strip), params_, work, strip, part, 1);
    const int share = params_.plan.width / warps;
    const int rows = min(share, static_cast<int>(work.row_end - work.row) - warp_ * share);
    if (rows > 0)
      loads.copy(warp_ * share * kRowBytes, params_.activations_at(part, work.row + warp_ * share),
                 rows * kRowBytes, false);
  }

  __device__ __forceinline__ void add_part(float (&sums)[kStrips * kWidth / 2], const std::byte* stage,
                                           int part) const {
    const ActivationPart* const rows = reinterpret_cast<const ActivationPart*>(stage) + first_row_;
    const int blocks = blocks_left(params_, part);
    const Weights strips[kStrips] = {{stage + strip_at(first_strip_), blocks},
                                     {stage + strip_at(first_strip_ + 1), blocks}};
    multiply_part<Weights, kStrips, kWidth / 8>(
        strips, [&](int row) -> const ActivationPart& { return rows[row]; },
        [&](int strip, int fragment, const float(&of_part)[4]) {
#pragma unroll
          for (int i = 0; i < 4; ++i) sums[strip * kWidth / 2 + 4 * fragment + i] += of_part[i];
        });
  }

 private:
  [[nodiscard]] __device__ __forceinline__ int strip_at(int strip) const {
    return params_.plan.width * kRowBytes + strip * Weights::kBytes;
  }

  const WeightsParams& params_;
  int warp_;
  int first_strip_;
  int first_row_;
};

template <class Weights>
__global__ void __launch_bounds__(256, 1) tiled_blocks(const __grid_constant__ WeightsParams params) {
  extern __shared__ __align__(1024) std::byte shared[];
  multiply_tiles_by_parts<TiledProduct<Weights>>(params, shared);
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
  const int warps = params.plan.strips() / 2 * (params.plan.width / 32);
  return launch_kernel(tiled_kernel(params.weights.layout.format), &params,
                       {params.blocks, 32 * warps, params.ring_bytes()}, queue);
}

}  // namespace repro::cuda
